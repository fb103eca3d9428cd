#include "daemon/trace/perf/files.h"

#include <inttypes.h>
#include <limits.h>

#include "common/symbol_map.h"
#include "daemon/trace/perf/events.h"

enum {
	MAX_BUILD_ID_SIZE = 20,
	MISC_HAS_BUILD_ID_SIZE = 1 << 15,
	MAX_NAME_SIZE = PATH_MAX / 2,
};

void ts_perf_files_deinit(struct ts_perf_files *files)
{
	ts_perf_code_vector_deinit(&files->all);
	ts_string_set_deinit(&files->keys);
	ts_string_set_deinit(&files->strings);
	ts_perf_path_vector_deinit(&files->paths);
}

static struct ts_error *add_one_string(struct ts_perf_files *files, struct ts_text text,
				       uint32_t *ret)
{
	text.size = text.size < MAX_NAME_SIZE ? text.size : MAX_NAME_SIZE;
	struct ts_error *err = ts_add_name(&files->strings, text, ret);
	if (err || *ret < files->paths.size)
		return err;
	return ts_perf_path_vector_append(&files->paths, (struct ts_perf_path){ 0 }) ? NULL
										     : &ts_enomem;
}

static struct ts_error *add_string(struct ts_perf_files *files, struct ts_text text, uint32_t *ret)
{
	struct ts_error *err = files->paths.size ? NULL : add_one_string(files, TS_TEXT(""), ret);
	return err ? err : add_one_string(files, text, ret);
}

static struct ts_error *add_build_id(struct ts_perf_files *files, struct ts_text bytes,
				     uint32_t *ret)
{
	static const char zeros[MAX_BUILD_ID_SIZE];
	char hex[(2 * MAX_BUILD_ID_SIZE) + 1] = "";
	if (bytes.size && bytes.size <= MAX_BUILD_ID_SIZE &&
	    memcmp(bytes.data, zeros, bytes.size) != 0)
		ts_format_hex_bytes(bytes.data, bytes.size, hex);
	return add_string(files, ts_text_of(hex), ret);
}

struct ts_error *ts_perf_files_add(struct ts_perf_files *files, struct ts_perf_code_key key,
				   struct ts_placement placement, uint64_t time, uint32_t *ret)
{
	struct ts_perf_code code = { .kind = key.kind,
				     .inode = key.inode,
				     .generation = key.generation,
				     .placement = placement };
	struct ts_error *err;
	if ((err = add_string(files, key.path, &code.path)) ||
	    (err = add_build_id(files, key.build_id, &code.build_id)))
		return err;
	struct ts_perf_path *path = &files->paths.data[code.path];
	if (key.inode && time >= path->mapped_at) {
		path->inode = key.inode;
		path->generation = key.generation;
		path->mapped_at = time;
	}
	const uint64_t identity[] = { code.kind, code.path, code.build_id, code.inode,
				      code.generation };
	if ((err = ts_add_name(&files->keys,
			       (struct ts_text){ (const char *)identity, sizeof(identity) }, ret)))
		return err;
	if (*ret == files->all.size)
		return ts_perf_code_vector_append(&files->all, code) ? NULL : &ts_enomem;
	struct ts_placement *first = &files->all.data[*ret].placement;
	if (first->offset != placement.offset ||
	    first->end - first->start != placement.end - placement.start)
		*first = (struct ts_placement){ 0 };
	return NULL;
}

/* The table calls the kernel by the path of its vmlinux, if perf has found one. */
static bool names_kernel(uint16_t misc, struct ts_text path)
{
	struct ts_text name = ts_text_base_name(path);
	return (misc & TS_PERF_MODE_MASK) == TS_PERF_KERNEL && name.size < path.size &&
	       !(name.size && memmem(name.data, name.size, ".ko", strlen(".ko")));
}

struct ts_error *ts_perf_files_identify(struct ts_perf_files *files, uint16_t misc,
					struct ts_cursor entry)
{
	ts_cursor_u32(&entry); /* The machine's pid. */
	const char *bytes = (const char *)ts_cursor_take(&entry, MAX_BUILD_ID_SIZE);
	struct ts_text id = { bytes, ts_cursor_u8(&entry) };
	ts_cursor_take(&entry, 3);
	struct ts_text name = ts_cursor_string(&entry);
	if (entry.failed || (misc & TS_PERF_MODE_MASK) > TS_PERF_USER)
		return NULL;
	/* Before perf 5.11, a short one was padded. */
	if (!(misc & MISC_HAS_BUILD_ID_SIZE))
		for (id.size = MAX_BUILD_ID_SIZE;
		     id.size && memcmp(bytes + id.size - 4, "\0\0\0", 4) == 0;)
			id.size -= 4;
	uint32_t number, build_id;
	struct ts_error *err;
	if ((err = add_string(files, names_kernel(misc, name) ? TS_TEXT(TS_KERNEL_MODULE) : name,
			      &number)) ||
	    (err = add_build_id(files, id, &build_id)) || !build_id)
		return err;
	struct ts_perf_path *path = &files->paths.data[number];
	path->is_ambiguous |= path->build_id && path->build_id != build_id;
	path->build_id = build_id;
	return NULL;
}

/* perf reads the table's build-ids from the paths when it ends, so they say nothing of the files
 * that were there before, or of those in other containers. */
static struct ts_error *name_module(const struct ts_perf_files *files,
				    const struct ts_perf_code *code, struct ts_trace *trace,
				    uint32_t *ret)
{
	struct ts_text name = code->kind == TS_CODE_KERNEL
				      ? TS_TEXT(TS_KERNEL_MODULE)
				      : ts_string_set_get(&files->strings, code->path);
	uint32_t number = ts_string_set_find(&files->strings, name);
	struct ts_perf_path path =
		number == TS_NOT_FOUND ? (struct ts_perf_path){ 0 } : files->paths.data[number];
	bool is_last = !code->inode ||
		       (code->inode == path.inode && (!code->generation || !path.generation ||
						      code->generation == path.generation));
	if (code->build_id || (!path.is_ambiguous && is_last))
		return ts_trace_add_build(
			trace, name,
			ts_string_set_get(&files->strings,
					  code->build_id ? code->build_id : path.build_id),
			ret);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer label = { 0 };
	ts_buffer_format(&label, "%s (inode %" PRIu64 ".%" PRIu32 ")", name.data, code->inode,
			 code->generation);
	struct ts_error *err =
		label.failed ? &ts_enomem
			     : ts_trace_add_build(trace, ts_buffer_view(&label), TS_TEXT(""), ret);
	if (!err)
		ts_warn(&trace->warnings,
			"%s is one of several files that had this path, and its build is not "
			"known; "
			"record with --buildid-mmap",
			trace->modules.data[*ret].name);
	return err;
}

struct ts_error *ts_perf_files_use(struct ts_perf_files *files, uint32_t number,
				   struct ts_trace *trace)
{
	static const enum ts_location_kind locations[] = {
		[TS_CODE_FILE] = TS_LOCATION_FILE_OFFSET,
		[TS_CODE_JIT] = TS_LOCATION_ADDRESS,
		[TS_CODE_KERNEL] = TS_LOCATION_RELATIVE,
		[TS_CODE_KERNEL_MODULE] = TS_LOCATION_KERNEL_MODULE,
	};
	struct ts_perf_code *code = &files->all.data[number];
	struct ts_text path = ts_string_set_get(&files->strings, code->path);
	code->is_used = true;
	if (code->kind == TS_CODE_KERNEL_SYMBOL)
		return ts_trace_add_place(trace, TS_TEXT(TS_KERNEL_MODULE),
					  &(struct ts_frame){ .function = { path, path } }, 1,
					  &code->frame);
	size_t known = trace->modules.size;
	struct ts_error *err = name_module(files, code, trace, &code->frame.module);
	if (err || code->frame.module < known)
		return err;
	struct ts_trace_module *module = &trace->modules.data[code->frame.module];
	module->locations = locations[code->kind];
	if (code->kind == TS_CODE_FILE || code->kind == TS_CODE_KERNEL)
		module->placement = code->placement;
	module->is_build_id_presumed = code->inode && module->build_id;
	if (code->kind == TS_CODE_KERNEL)
		module->base_symbol = strcmp(path.data, "_stext") == 0 ? "_stext" : "_text";
	return NULL;
}
