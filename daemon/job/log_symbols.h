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

/** The symbols that frames count from, by module, name and place in their page. A zeroed one is
 * empty. */
struct ts_log_symbols {
	struct ts_pair_set numbers, searched_modules;
	struct ts_u64_vector values;
};

void ts_log_symbols_deinit(struct ts_log_symbols *symbols);

/** Find the link-time address of a frame whose module has a binary. @p reason_ret says why there is
 * none, or is TS_REASON_NONE. */
ts_must_check struct ts_error *ts_log_frame_address(struct ts_log_symbols *symbols,
						    const struct ts_job_trace *input,
						    const struct ts_log_frame *frame,
						    uint64_t *address_ret,
						    enum ts_reason *reason_ret);

/** Whether @p name is that of the code to which a signal handler returns. */
bool ts_is_signal_return(struct ts_text name);

#endif
