/** @file
 * What the readers of the three forms of XRay log share. */
#ifndef TS_XRAY_INTERNAL_H
#define TS_XRAY_INTERNAL_H

#include "common/cursor.h"
#include "daemon/trace/timed.h"

enum {
	TS_XRAY_HEADER_SIZE = 32,
	TS_XRAY_MAX_ARGUMENTS = 64,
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

/** What is wrong with a log's bytes, as one pass counts it. */
struct ts_xray_faults {
	uint64_t stray_arguments, short_buffers, lost_buffers, repeated_buffers;
	uint64_t cut_at; /* The offset from which nothing was read; 0 if all was. */
	const char *cut_reason;
};

/** A trace's `state`. One thread uses it at a time. */
struct ts_xray_state {
	struct ts_timed_trace log;
	int fd;
	uint64_t size;
	bool big_endian;
	struct ts_fdr_block_vector blocks; /* In order of time. */
	struct ts_xray_faults faults;
};

ts_must_check struct ts_error *ts_xray_read_basic(void *state, struct ts_timed_walker *walker);
/** Finds and sorts the blocks. @p buffer_size is the header's. */
ts_must_check struct ts_error *ts_xray_open_fdr(struct ts_xray_state *state, uint64_t buffer_size);
ts_must_check struct ts_error *ts_xray_read_fdr(void *state, struct ts_timed_walker *walker);
ts_must_check struct ts_error *ts_xray_read_yaml(void *state, struct ts_timed_walker *walker);

#endif
