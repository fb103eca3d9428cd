/** @file
 * A bounded run of the lines of a log with names, for a viewer of logs of any length. */
#ifndef TS_LOG_EXCERPT_H
#define TS_LOG_EXCERPT_H

#include "daemon/report/report.h"

/** Add its members to @p json, which writes to @p out. Lines are those of the text with names, and
 * count from 1. A @p first_line of 0 chooses the lines around the last crash. */
ts_must_check struct ts_error *ts_write_log_excerpt(const struct ts_named_trace *log,
						    uint64_t first_line, uint64_t limit,
						    struct ts_json *json, struct ts_stream *out);

#endif
