/** @file
 * What the symbols of a crash log's binaries say about its frames. */
#ifndef TS_LOG_SYMBOLS_H
#define TS_LOG_SYMBOLS_H

#include "daemon/job/trace_job.h"
#include "daemon/trace/log/log.h"

/** Loading moves a module by whole pages, of at least this size. */
enum {
	TS_SMALLEST_PAGE = 4096
};

/** A symbol that has a name which the log counts from. */
struct ts_log_symbol {
	uint64_t value, address, size;
	uint64_t room; /* Up to the next symbol of its section, or UINT64_MAX. */
	uint32_t section;
	uint32_t namesake; /* The one before it of that name and module, or TS_NOT_FOUND. */
	bool is_local;
};
TS_DEFINE_VECTOR(ts_log_symbol_vector, struct ts_log_symbol)

/** What the code says of one module's frames in one stack: see log_placing.h. */
struct ts_log_placement {
	uint64_t first, last; /* The serials of the stack's frames. */
	uint64_t bias;
	uint32_t module;
	/* Of the whole stack, in its first placement. Frames are given by their serial plus one, or
	 * 0. */
	uint64_t signal_return, interrupted;
	uint8_t step;
	bool has_no_calls;
};
TS_DEFINE_VECTOR(ts_log_placement_vector, struct ts_log_placement)

/** A zeroed one is empty. */
struct ts_log_symbols {
	struct ts_pair_set names, searched_modules;
	struct ts_u32_vector last; /* The last symbol of each of `names`. */
	struct ts_log_symbol_vector all;
	struct ts_log_placement_vector placements;
};

void ts_log_symbols_deinit(struct ts_log_symbols *symbols);

/** Find the link-time address of a frame whose module has a binary, and which has been placed.
 * @p reason_ret says why there is none, or is TS_REASON_NONE. */
ts_must_check struct ts_error *ts_log_frame_address(struct ts_log_symbols *symbols,
						    const struct ts_job_trace *input,
						    const struct ts_log_frame *frame,
						    uint64_t *address_ret,
						    enum ts_reason *reason_ret);

/** Whether @p name is that of the code to which a signal handler returns. */
bool ts_is_signal_return(struct ts_text name);

#endif
