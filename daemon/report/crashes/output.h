/** @file
 * Settled groups of crashes, as text and as members of a JSON object. */
#ifndef TS_CRASH_OUTPUT_H
#define TS_CRASH_OUTPUT_H

#include "common/json_writer.h"
#include "common/stream.h"
#include "daemon/report/crashes/groups.h"

/** Each list of inputs names at most @p examples of them. */
ts_must_check struct ts_error *ts_write_crash_groups(const struct ts_crash_groups *groups,
						     size_t examples, struct ts_stream *out);
/** @p json writes to @p out. */
ts_must_check struct ts_error *ts_write_crash_groups_json(const struct ts_crash_groups *groups,
							  size_t examples, struct ts_stream *out,
							  struct ts_json *json);

#endif
