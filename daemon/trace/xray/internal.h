/** @file
 * What the readers of the three forms of XRay log share. */
#ifndef TS_XRAY_INTERNAL_H
#define TS_XRAY_INTERNAL_H

#include "common/cursor.h"
#include "daemon/trace/xray/walk.h"

enum {
	TS_XRAY_HEADER_SIZE = 32,
	TS_XRAY_MAX_ARGUMENTS = 64,
	TS_XRAY_MAX_FUNCTIONS = 10000000,
	TS_XRAY_MAX_OPEN_CALLS = 10000000,
};

/** The records of one FDR buffer, after its preamble. */
struct ts_fdr_block {
	uint64_t start, end;
	uint64_t seconds, ticks;
	uint32_t microseconds, pid, tid;
	uint16_t cpu;
	bool is_cut; /* The file ends before the buffer does. */
};
TS_DEFINE_VECTOR(ts_fdr_block_vector, struct ts_fdr_block)

/** What is wrong with a log, as one pass counts it. */
struct ts_xray_faults {
	uint64_t unmatched_exits, unwound_calls, open_calls, steps_back, stray_arguments;
	uint64_t short_buffers, lost_buffers, repeated_buffers, repeated_records;
	uint64_t cut_at; /* The offset from which nothing was read; 0 if all was. */
	const char *cut_reason;
};

struct ts_xray_walker;

/** A trace's `state`. One thread uses it at a time. */
struct ts_xray_state {
	struct ts_xray_log log;
	struct ts_error *(*read)(struct ts_xray_state *state, struct ts_xray_walker *walker);
	int fd;
	uint64_t size;
	bool big_endian;
	struct ts_pair_set thread_numbers, function_numbers;
	struct ts_u32_vector small_function_numbers; /* By id, plus one: spares most a hash. */
	struct ts_fdr_block_vector blocks;	     /* In order of time. */
	struct ts_xray_faults faults;
	bool is_surveyed; /* The first walk, which counts the faults, is over. */
};

/* The readers yield their records to the walk through these. */
ts_must_check struct ts_error *ts_xray_number_thread(struct ts_xray_state *state, uint32_t pid,
						     uint32_t tid, uint32_t *ret);
ts_must_check struct ts_error *ts_xray_number_by_hash(struct ts_xray_state *state, int32_t id,
						      uint32_t *ret);

ts_must_check static inline struct ts_error *ts_xray_number_function(struct ts_xray_state *state,
								     int32_t id, uint32_t *ret)
{
	const struct ts_u32_vector *small = &state->small_function_numbers;
	if ((uint32_t)id >= small->size || !small->data[id])
		return ts_xray_number_by_hash(state, id, ret);
	*ret = small->data[id] - 1;
	return NULL;
}

ts_must_check struct ts_error *ts_xray_yield(struct ts_xray_walker *walker,
					     const struct ts_xray_record *record);

ts_must_check struct ts_error *ts_xray_read_basic(struct ts_xray_state *state,
						  struct ts_xray_walker *walker);
/** Finds and sorts the blocks. @p buffer_size is the header's. */
ts_must_check struct ts_error *ts_xray_open_fdr(struct ts_xray_state *state, uint64_t buffer_size);
ts_must_check struct ts_error *ts_xray_read_fdr(struct ts_xray_state *state,
						struct ts_xray_walker *walker);
ts_must_check struct ts_error *ts_xray_read_yaml(struct ts_xray_state *state,
						 struct ts_xray_walker *walker);

#endif
