/** @file
 * Reports on the finished calls of an XRay log. Each walks the log as often as it needs to, and
 * keeps no more for a long log than for a short one. */
#ifndef TS_XRAY_STATISTICS_H
#define TS_XRAY_STATISTICS_H

#include "common/stream.h"
#include "daemon/report/xray/latencies.h"

/** What rows can be sorted by, beside an enum ts_xray_figure. */
enum {
	TS_XRAY_BY_NAME = TS_XRAY_FIGURES,
	TS_XRAY_BY_ID,
};

enum {
	TS_XRAY_MAX_SLOWEST = 500000
};

struct ts_xray_statistics {
	const struct ts_xray_source *source;
	const struct ts_xray_source *baseline; /* For a comparison. */
	unsigned sort;
	bool descending;
	size_t top;	   /* At least 1. */
	bool per_function; /* `top` counts the slowest calls of each function. */
	bool per_thread;   /* Folded stacks start with their thread. */
};

ts_must_check struct ts_error *ts_xray_write_account(const struct ts_xray_statistics *statistics,
						     struct ts_stream *out);
ts_must_check struct ts_error *
ts_xray_write_account_csv(const struct ts_xray_statistics *statistics, struct ts_stream *out);
ts_must_check struct ts_error *ts_xray_write_folded(const struct ts_xray_statistics *statistics,
						    struct ts_stream *out);
ts_must_check struct ts_error *ts_xray_write_slowest(const struct ts_xray_statistics *statistics,
						     struct ts_stream *out);
ts_must_check struct ts_error *ts_xray_write_compare(const struct ts_xray_statistics *statistics,
						     struct ts_stream *out);

/* These add members to the object that is open in @p json, which writes into @p out. */
ts_must_check struct ts_error *
ts_xray_write_account_json(const struct ts_xray_statistics *statistics, struct ts_json *json,
			   struct ts_stream *out);
ts_must_check struct ts_error *
ts_xray_write_slowest_json(const struct ts_xray_statistics *statistics, struct ts_json *json,
			   struct ts_stream *out);
ts_must_check struct ts_error *
ts_xray_write_compare_json(const struct ts_xray_statistics *statistics, struct ts_json *json,
			   struct ts_stream *out);

#endif
