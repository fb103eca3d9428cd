#include "client/record/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/console.h"

static struct ts_error *map(struct ts_recording *recording, int fd, uint64_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (memory == MAP_FAILED)
		return ts_error_errno(errno, "cannot map %s, of %" PRIu64 " bytes (--max-size)",
				      recording->name, size);
	recording->header = memory;
	recording->mapped_size = size;
	return NULL;
}

struct ts_error *ts_recording_create(struct ts_recording *recording,
				     struct ts_recording_options options)
{
	recording->name = "the recording";
	/* The limit on the size of files holds for shared memory too. */
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < options.size)
		options.size = limit.rlim_cur;
	if (!ts_is_recording_size(options.size))
		return ts_error_format(TS_ERROR_NO_SPACE, "there is no room to record; raise "
							  "'ulimit -f'");
	recording->fd = memfd_create("tracesym-recording", MFD_CLOEXEC);
	if (recording->fd < 0 || ftruncate(recording->fd, (off_t)options.size) < 0)
		return ts_error_errno(errno, "cannot create the recording");
	struct ts_error *err = map(recording, recording->fd, options.size, PROT_READ | PROT_WRITE);
	if (!err)
		*recording->header = ts_new_recording(options);
	return err;
}

struct ts_error *ts_recording_open(struct ts_recording *recording, const char *path)
{
	recording->name = path;
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return ts_error_errno(errno, "cannot read %s", path);
	struct ts_recording_header header;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || !ts_is_recording(&header))
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "%s is not a recording of this version; give the file that "
				       "TRACESYM_RECORD named",
				       path);
	if ((uint64_t)status.st_size < header.used)
		return ts_error_format(TS_ERROR_BAD_TRACE, "%s is cut short; copy all of it", path);
	return map(recording, fd, status.st_size, PROT_READ);
}

void ts_recording_deinit(struct ts_recording *recording)
{
	if (recording->header)
		munmap(recording->header, recording->mapped_size);
	if (recording->fd > 0)
		close(recording->fd);
	ts_pair_set_deinit(&recording->module_numbers);
	ts_recorded_module_vector_deinit(&recording->modules);
	ts_string_set_deinit(&recording->names);
	ts_string_set_deinit(&recording->build_ids);
	ts_u32_vector_deinit(&recording->build_id_of_file);
}

void ts_recording_discard(struct ts_recording *recording)
{
	size_t kept = getpagesize(); /* The header, which says that it has stopped. */
	madvise((char *)recording->header + kept, recording->mapped_size - kept, MADV_REMOVE);
}

struct ts_error *ts_recording_damage(const struct ts_recording *recording, const void *place)
{
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "%s is damaged at byte %td, perhaps by a stray write of the "
			       "program; record again",
			       recording->name, (const char *)place - (char *)recording->header);
}

/* The head of the block at @p offset; 0 if there is no whole one. */
static uint64_t head_at(const struct ts_recording *recording, uint64_t offset)
{
	static const size_t least_sizes[] = {
		[TS_BLOCK_MODULE] = sizeof(struct ts_module_block),
		[TS_BLOCK_CALLS] = sizeof(struct ts_calls_block),
		[TS_BLOCK_FIRST_CALL] = sizeof(struct ts_first_call_block),
		[TS_BLOCK_SET_ID] = sizeof(struct ts_set_id_block),
	};
	if (offset + sizeof(ts_block_head) > recording->mapped_size)
		return 0;
	uint64_t head = *(const ts_block_head *)ts_recording_at(recording, offset);
	uint32_t type = TS_BLOCK_TYPE(head), size = TS_BLOCK_SIZE(head);
	bool is_whole = type && type < TS_ARRAY_SIZE(least_sizes) && size >= least_sizes[type] &&
			size % TS_BLOCK_ALIGNMENT == 0 && size <= recording->mapped_size - offset;
	return is_whole ? head : 0;
}

struct ts_error *ts_recording_list(const struct ts_recording *recording, enum ts_block_type type,
				   struct ts_u64_vector *offsets)
{
	uint64_t end = recording->header->used;
	for (uint64_t offset = sizeof(*recording->header); offset < end;) {
		uint64_t head = head_at(recording, offset);
		if (!head)
			return ts_recording_damage(recording, ts_recording_at(recording, offset));
		if (TS_BLOCK_TYPE(head) == type && !ts_u64_vector_append(offsets, offset))
			return &ts_enomem;
		offset += TS_BLOCK_SIZE(head);
	}
	return NULL;
}

/* A trace gives each name one build-id, so a file that was rebuilt meanwhile is PATH@BUILD-ID. */
static struct ts_error *add_file(struct ts_recording *recording, struct ts_text path,
				 const char *build_id, uint32_t *ret)
{
	struct ts_u32_vector *known = &recording->build_id_of_file;
	uint32_t id = ts_string_set_add(&recording->build_ids, ts_text_of(build_id));
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 };
	ts_append_printable(&name, path);
	while (id != TS_NOT_FOUND && !name.failed) {
		*ret = ts_string_set_add(&recording->names, ts_buffer_view(&name));
		if (!ts_u32_vector_ensure(known, *ret, id))
			break;
		if (known->data[*ret] == id)
			return NULL;
		ts_buffer_format(&name, "@%s", build_id);
	}
	return &ts_enomem;
}

static struct ts_error *add_module(struct ts_recording *recording, uint64_t offset)
{
	uint64_t head = head_at(recording, offset);
	if (TS_BLOCK_TYPE(head) != TS_BLOCK_MODULE)
		return ts_recording_damage(recording, recording->header);
	const struct ts_module_block *block = ts_recording_at(recording, offset);
	struct ts_recorded_module module = { .is_program = block->is_program,
					     .has_breakpoints = block->has_breakpoints,
					     .load_bias = block->load_bias,
					     .inode = block->inode,
					     .device_major = block->device_major,
					     .device_minor = block->device_minor,
					     .segment_count = block->segment_count };
	memcpy(module.segments, block->segments, sizeof(module.segments));
	uint32_t build_id_size = block->build_id_size;
	size_t room = TS_BLOCK_SIZE(head) - offsetof(struct ts_module_block, path);
	struct ts_text path = { block->path, strnlen(block->path, room) };
	if (!module.segment_count || module.segment_count > TS_MAX_CODE_SEGMENTS ||
	    build_id_size > TS_MAX_RECORDED_ID_BYTES || !path.size)
		return ts_recording_damage(recording, block);

	char build_id[2 * TS_MAX_RECORDED_ID_BYTES + 1];
	ts_format_hex_bytes(block->build_id, build_id_size, build_id);
	struct ts_error *err = add_file(recording, path, build_id, &module.file);
	if (err)
		return err;
	return ts_recorded_module_vector_append(&recording->modules, module) ? NULL : &ts_enomem;
}

struct ts_error *ts_recording_module(struct ts_recording *recording, uint32_t block, uint32_t *ret)
{
	*ret = ts_pair_set_add(&recording->module_numbers, 0, block);
	if (*ret == TS_NOT_FOUND)
		return &ts_enomem;
	if (*ret < recording->modules.size)
		return NULL;
	return add_module(recording, (uint64_t)block * TS_BLOCK_ALIGNMENT);
}

void ts_recording_append_build_id(const struct ts_recording *recording, uint32_t file,
				  struct ts_buffer *out)
{
	struct ts_text id =
		ts_string_set_get(&recording->build_ids, recording->build_id_of_file.data[file]);
	const char *name = ts_string_set_get(&recording->names, file).data;
	if (id.size)
		ts_buffer_format(out, "# build-id %s (%s)\n", id.data, name);
	else
		ts_buffer_format(out, "# entries (%s)\n", name);
}
