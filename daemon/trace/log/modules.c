#include "daemon/trace/log/modules.h"

#include <inttypes.h>
#include <limits.h>

#include "common/digest.h"
#include "common/scan.h"

/* As a string, a spelling is its offset, its build-id, a NUL and its path. */
struct spelling {
	uint64_t offset;
	struct ts_text build_id, path;
};

struct key {
	char bytes[sizeof(uint64_t) + sizeof(struct ts_id) + PATH_MAX + sizeof(".ko")];
};

void ts_log_modules_deinit(struct ts_log_modules *modules)
{
	ts_string_set_deinit(&modules->spellings);
	ts_u32_vector_deinit(&modules->numbers);
	ts_pair_set_deinit(&modules->sure);
	ts_string_set_deinit(&modules->paths);
}

/* Before glibc 2.34, a threaded program returns from its signals through libpthread. */
bool ts_is_libc(const char *path)
{
	static const char *const starts[] = { "libc.so", "libc-2.", "libpthread.so",
					      "libpthread-2.", NULL };
	return ts_text_any(ts_text_base_name(ts_text_of(path)), ts_text_starts_with, starts);
}

/* Empty if the frame has no module, or one that no file could be. */
static struct ts_text make_key(const struct ts_log_frame *frame, struct key *key)
{
	struct ts_text path = frame->path, id = frame->build_id, rest = id;
	ts_scan_all(&rest, isxdigit);
	if (!path.size || path.size > PATH_MAX || memchr(path.data, '\0', path.size) || rest.size ||
	    id.size % 2 || id.size >= sizeof(struct ts_id))
		return (struct ts_text){ 0 };
	/* The offset only has to tell apart what nothing else does. */
	struct ts_text stem = path;
	uint64_t offset = !id.size && ts_text_cut_suffix(&stem, TS_TEXT(".apk"))
				  ? frame->container_offset
				  : 0;
	char *end = mempcpy(key->bytes, &offset, sizeof(offset));
	for (size_t i = 0; i < id.size; i++)
		*end++ = (char)tolower((unsigned char)id.data[i]);
	*end++ = '\0';
	end = mempcpy(end, path.data, path.size);
	return ts_text_between(key->bytes, frame->is_in_kernel_module ? stpcpy(end, ".ko") : end);
}

static struct spelling spelling_at(const struct ts_log_modules *modules, size_t number)
{
	struct ts_text key = ts_string_set_get(&modules->spellings, number);
	struct spelling spelling = { .build_id = ts_text_of(key.data + sizeof(uint64_t)) };
	memcpy(&spelling.offset, key.data, sizeof(spelling.offset));
	spelling.path = ts_text_skip(key, sizeof(uint64_t) + spelling.build_id.size + 1);
	return spelling;
}

struct ts_error *ts_log_modules_note(struct ts_log_modules *modules,
				     const struct ts_log_frame *frame)
{
	struct key storage;
	struct ts_text key = make_key(frame, &storage);
	uint32_t number = key.size ? ts_string_set_add(&modules->spellings, key) : 0;
	if (number == TS_NOT_FOUND || (key.size && !frame->is_doubtful &&
				       ts_pair_set_add(&modules->sure, 0, number) == TS_NOT_FOUND))
		return &ts_enomem;
	if (number < TS_MAX_TRACE_MODULES)
		return NULL;
	return ts_error_format(TS_ERROR_TOO_LARGE, "the log has more than %d modules; split it",
			       TS_MAX_TRACE_MODULES);
}

/* ThreadSanitizer's frames have only the base name of the path that its summary gives. Returns
 * the spelling with the only such path, or else @p number. */
static size_t find_full_path(const struct ts_log_modules *modules, size_t number)
{
	struct spelling bare = spelling_at(modules, number);
	size_t found = number;
	if (memchr(bare.path.data, '/', bare.path.size))
		return number;
	for (size_t i = 0; i < ts_string_set_size(&modules->spellings); i++) {
		struct spelling full = spelling_at(modules, i);
		if (full.path.data[0] != '/' || !ts_text_equal(full.build_id, bare.build_id) ||
		    !ts_text_equal(ts_text_base_name(full.path), bare.path))
			continue;
		if (found != number)
			return number;
		found = i;
	}
	return found;
}

/* The only path with that base name among those that the log mentions, or else @p name. */
static struct ts_text find_mentioned(const struct ts_log_modules *modules, struct ts_text name)
{
	struct ts_text found = name;
	if (memchr(name.data, '/', name.size))
		return name;
	for (size_t i = 0; i < ts_string_set_size(&modules->paths); i++) {
		struct ts_text path = ts_string_set_get(&modules->paths, i);
		if (!ts_text_equal(ts_text_base_name(path), name) ||
		    memchr(path.data, '\0', path.size))
			continue;
		if (found.data != name.data)
			return name;
		found = path;
	}
	return found;
}

static bool shares_container(const struct ts_log_modules *modules, struct spelling spelling)
{
	for (size_t i = 0; spelling.offset && i < ts_string_set_size(&modules->spellings); i++) {
		struct spelling other = spelling_at(modules, i);
		if (other.offset != spelling.offset && ts_text_equal(other.path, spelling.path))
			return true;
	}
	return false;
}

static struct ts_error *add_module(const struct ts_log_modules *modules, struct spelling spelling,
				   struct ts_trace *trace)
{
	if (!ts_trace_module_vector_append(&trace->modules,
					   (struct ts_trace_module){ .is_optional = true }))
		return &ts_enomem;
	struct ts_trace_module *module = ts_vector_last(&trace->modules);
	struct ts_buffer name = { 0 };
	ts_buffer_text(&name, find_mentioned(modules, spelling.path));
	if (shares_container(modules, spelling))
		ts_buffer_format(&name, " (offset 0x%" PRIx64 ")", spelling.offset);
	bool has_name = ts_buffer_c_string(&name);
	module->name = name.data;
	if (spelling.build_id.size && !(module->build_id = strdup(spelling.build_id.data)))
		return &ts_enomem;
	return has_name ? NULL : &ts_enomem;
}

struct ts_error *ts_log_modules_settle(struct ts_log_modules *modules, struct ts_trace *trace)
{
	size_t count = ts_string_set_size(&modules->spellings);
	for (size_t i = 0; i < count; i++)
		if (!ts_u32_vector_append(&modules->numbers, TS_NO_MODULE))
			return &ts_enomem;
	uint32_t *numbers = modules->numbers.data;
	for (size_t i = 0; i < count; i++) {
		size_t full = find_full_path(modules, i);
		if (numbers[full] == TS_NO_MODULE) {
			numbers[full] = trace->modules.size;
			struct ts_error *err =
				add_module(modules, spelling_at(modules, full), trace);
			if (err)
				return err;
		}
		numbers[i] = numbers[full];
		if (ts_pair_set_find(&modules->sure, 0, i) != TS_NOT_FOUND)
			trace->modules.data[numbers[i]].is_optional = false;
	}
	return NULL;
}

uint32_t ts_log_modules_find(const struct ts_log_modules *modules, const struct ts_log_frame *frame)
{
	struct key storage;
	struct ts_text key = make_key(frame, &storage);
	uint32_t number = key.size ? ts_string_set_find(&modules->spellings, key) : TS_NOT_FOUND;
	return number < modules->numbers.size ? modules->numbers.data[number] : TS_NO_MODULE;
}
