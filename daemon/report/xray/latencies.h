/** @file
 * How often functions were called and how long the calls took, in memory that does not grow with
 * the number of calls. Every figure is exact. */
#ifndef TS_XRAY_LATENCIES_H
#define TS_XRAY_LATENCIES_H

#include "common/json_writer.h"
#include "daemon/report/xray/source.h"

/** All but the count are ticks. Only the self time leaves the callees out. */
enum ts_xray_figure {
	TS_XRAY_COUNT,
	TS_XRAY_MIN,
	TS_XRAY_MEDIAN,
	TS_XRAY_P90,
	TS_XRAY_P99,
	TS_XRAY_P999,
	TS_XRAY_MAX,
	TS_XRAY_TOTAL,
	TS_XRAY_SELF,
	TS_XRAY_FIGURES,
};

#define TS_XRAY_FIGURE_NAMES "count", "min", "median", "p90", "p99", "p999", "max", "total", "self"

extern const char *const ts_xray_figure_names[TS_XRAY_FIGURES];

struct ts_xray_latency {
	uint64_t figures[TS_XRAY_FIGURES];
};

/** Measure the finished calls. @p groups maps each function's number to one of @p count groups;
 * with NULL, each function is its own. The caller frees @p ret, which is by group. */
ts_must_check struct ts_error *ts_xray_measure(const struct ts_xray_source *source,
					       const uint32_t *groups, size_t count,
					       struct ts_xray_latency **ret);

/** The same for each function, and the first pass over the log serves the `enter` and `exit` of
 * @p visitor too, which must have both. */
ts_must_check struct ts_error *ts_xray_walk_and_measure(const struct ts_xray_source *source,
							const struct ts_xray_visitor *visitor,
							void *context,
							struct ts_xray_latency **ret);

/** One member for each figure. */
void ts_xray_write_latency_json(struct ts_json *json, const struct ts_xray_latency *latency);

#endif
