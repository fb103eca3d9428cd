/** @file
 * The option `frame_pattern`, by which a user teaches the reader of logs a shape. */
#ifndef TS_FRAME_PATTERNS_H
#define TS_FRAME_PATTERNS_H

#include "daemon/job/request.h"
#include "daemon/trace/trace.h"

/** Ask for the option. Its values are borrowed from @p options. */
void ts_read_frame_patterns(struct ts_options *options, struct ts_string_vector *ret);

/** ts_open_trace_part() with @p patterns, which may be none. With any, all text is a log. */
ts_must_check struct ts_error *ts_open_part_with_patterns(const struct ts_part *part,
							  const char *kind,
							  const struct ts_string_vector *patterns,
							  struct ts_trace **ret);
/** For a trace that is open. Only a log has use for them. An error closes the trace. */
ts_must_check struct ts_error *ts_apply_frame_patterns(const struct ts_string_vector *patterns,
						       struct ts_trace **trace);

#endif
