/** @file
 * A recording (client/recorder/format.h) as `tracesymc record` holds it. Other processes may be
 * writing to it, and a stray pointer of theirs may have hit it, so all that is read is checked. */
#ifndef TS_RECORDING_H
#define TS_RECORDING_H

#include "client/recorder/format.h"
#include "common/hash.h"

struct ts_recorded_module {
	uint32_t file; /* Its number in `names` and `build_ids`. */
	bool is_program, has_breakpoints;
	uint64_t load_bias, inode;
	uint32_t device_major, device_minor;
	uint32_t segment_count; /* At least 1. */
	struct ts_code_segment segments[TS_MAX_CODE_SEGMENTS];
};
TS_DEFINE_VECTOR(ts_recorded_module_vector, struct ts_recorded_module)

/** A zeroed one may be deinitialized, as may one that failed to be created or opened. */
struct ts_recording {
	struct ts_recording_header *header;
	uint64_t mapped_size;
	int fd; /* Of one that was created; 0 otherwise. */
	const char *name;

	/* The modules that have been asked for. One file may be loaded many times. */
	struct ts_pair_set module_numbers;
	struct ts_recorded_module_vector modules;
	struct ts_string_set names;	/* Printable, and distinct for each build of a path. */
	struct ts_string_set build_ids; /* In hex; empty for a file without one. */
	struct ts_u32_vector build_id_of_file;
};

/** An empty recording in memory, which lasts as long as a process has it open. */
ts_must_check struct ts_error *ts_recording_create(struct ts_recording *recording,
						   struct ts_recording_options options);
/** For reading only. @p path is borrowed. */
ts_must_check struct ts_error *ts_recording_open(struct ts_recording *recording, const char *path);
void ts_recording_deinit(struct ts_recording *recording);
/** Give back the memory of a stopped one that was created, though processes still map it. */
void ts_recording_discard(struct ts_recording *recording);

/** Append the offset of each block of @p type, in order. Each has at least its fixed members. */
ts_must_check struct ts_error *ts_recording_list(const struct ts_recording *recording,
						 enum ts_block_type type,
						 struct ts_u64_vector *offsets);

static inline const void *ts_recording_at(const struct ts_recording *recording, uint64_t offset)
{
	return (const char *)recording->header + offset;
}

/** The index in `modules` of the module that a call refers to as @p block. */
ts_must_check struct ts_error *ts_recording_module(struct ts_recording *recording, uint32_t block,
						   uint32_t *ret);
/** Append the file's "# build-id" line. Without one, "# entries" lets a reader notice a rebuild. */
void ts_recording_append_build_id(const struct ts_recording *recording, uint32_t file,
				  struct ts_buffer *out);

/** The error for what cannot be right at @p place, which is in the recording. */
ts_must_check struct ts_error *ts_recording_damage(const struct ts_recording *recording,
						   const void *place);

#endif
