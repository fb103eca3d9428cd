/** @file
 * An XRay log in the formats of other tools. Each writer streams, in memory that does not grow with
 * the number of records. */
#ifndef TS_XRAY_CONVERT_H
#define TS_XRAY_CONVERT_H

#include "common/stream.h"
#include "daemon/report/xray/source.h"

enum {
	TS_OPTRACK_BYTES_PER_RECORD = 12 /* In the scratch file. */
};

/** A tar archive of one file a thread, `optrack_PID_TID`. With @p quote, a name that holds a space
 * or a quote is quoted as in CSV. @p scratch is an empty file, for what does not fit in memory. */
ts_must_check struct ts_error *ts_xray_write_optrack(const struct ts_xray_source *source,
						     bool quote, int scratch,
						     struct ts_stream *out);

/** Chrome's trace events. Without a tick rate, a tick is a nanosecond. */
ts_must_check struct ts_error *ts_xray_write_trace_events(const struct ts_xray_source *source,
							  struct ts_stream *out);

ts_must_check struct ts_error *ts_xray_write_yaml(const struct ts_xray_source *source,
						  struct ts_stream *out);

/** The members `header` and `records`. @p json writes to @p out. */
ts_must_check struct ts_error *ts_xray_write_json(const struct ts_xray_source *source,
						  struct ts_json *json, struct ts_stream *out);

#endif
