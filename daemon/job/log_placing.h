/** @file
 * Many writers print run-time addresses, and not where each module was loaded, or do not say
 * whether they have stepped back. The code tells both: of all pages at which a module could have
 * been, hardly more than one puts a call before each frame of a stack. */
#ifndef TS_LOG_PLACING_H
#define TS_LOG_PLACING_H

#include "daemon/job/log_symbols.h"

/** Fill in the `placements` of @p symbols, before any frame is verified or named. */
ts_must_check struct ts_error *ts_place_stacks(const struct ts_trace_job *job,
					       const struct ts_job_trace *input,
					       struct ts_log_symbols *symbols);

struct ts_placed_frame {
	/** As if its writer had said all. It has no module if it lies outside the program. */
	struct ts_log_frame frame;
	enum ts_reason reason; /* Why it is still counted from the process, if it has a binary. */
	bool is_text;	       /* It is doubtful, and nothing has shown it to be a frame. */
	bool is_interrupted, is_signal_return;
};

ts_must_check struct ts_error *ts_place_frame(const struct ts_job_trace *input,
					      const struct ts_log_symbols *symbols,
					      const struct ts_log_frame *frame,
					      struct ts_placed_frame *ret);

#endif
