/** @file
 * How often functions were called and how long the calls took, in memory that does not grow with
 * the number of calls. Every figure is exact. */
#ifndef TS_TIMED_LATENCIES_H
#define TS_TIMED_LATENCIES_H

#include "common/json_writer.h"
#include "daemon/report/timed/source.h"

/** All but the count are ticks. Only the self time leaves the callees out. */
enum ts_figure {
	TS_FIGURE_COUNT,
	TS_FIGURE_MIN,
	TS_FIGURE_MEDIAN,
	TS_FIGURE_P90,
	TS_FIGURE_P99,
	TS_FIGURE_P999,
	TS_FIGURE_MAX,
	TS_FIGURE_TOTAL,
	TS_FIGURE_SELF,
	TS_FIGURES,
};

#define TS_FIGURE_NAMES "count", "min", "median", "p90", "p99", "p999", "max", "total", "self"

/** What rows can be sorted by, beside an enum ts_figure. */
enum {
	TS_SORT_BY_NAME = TS_FIGURES,
	TS_SORT_BY_ID,
};

extern const char *const ts_figure_names[TS_FIGURES];

struct ts_latency {
	uint64_t figures[TS_FIGURES];
	/* Of the function, unless it is a group's. The name is borrowed from the source. */
	struct ts_text name;
	int32_t id;
};

/** Histograms have 2^@p bits buckets for each power of two, and one for each smaller number. */
static inline uint64_t ts_bucket_of(uint64_t ticks, unsigned bits)
{
	uint64_t shift = 63 - bits - __builtin_clzll(ticks | (1U << bits));
	return (shift << bits) + (ticks >> shift);
}

/** The least and the greatest number in a bucket. */
void ts_bucket_bounds(uint64_t bucket, unsigned bits, uint64_t *low_ret, uint64_t *high_ret);

/** Measure the finished calls. @p groups maps each function's number to one of @p count groups;
 * with NULL, each function is its own. The first pass over the log also serves @p guest, which is
 * NULL or has `enter` and `exit`. The caller frees @p ret, which is by group. */
ts_must_check struct ts_error *ts_timed_measure(const struct ts_timed_source *source,
						const uint32_t *groups, size_t count,
						const struct ts_timed_visitor *guest,
						void *guest_context, struct ts_latency **ret);

/** Sort @p rows, which are positions in @p latencies, and those that tie by id. */
void ts_sort_latencies(const struct ts_latency *latencies, struct ts_u32_vector *rows,
		       unsigned sort, bool descending);

/** One member for each figure. */
void ts_write_latency_json(struct ts_json *json, const struct ts_latency *latency);

#endif
