/** @file
 * The numbers and names that the statistics of timed calls share. */
#ifndef TS_TIMED_FIGURES_H
#define TS_TIMED_FIGURES_H

#include "daemon/report/frames.h"
#include "daemon/report/timed/source.h"

enum {
	TS_COLUMN_WIDTH = 11
};

ts_must_check static inline struct ts_error *ts_add_ticks(uint64_t *sum, uint64_t ticks)
{
	if (!__builtin_add_overflow(*sum, ticks, sum))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "the calls add up to more than 2^64 ticks, so the log's times are "
			       "damaged; record it again");
}

/** Seconds, or ticks if the rate is 0. */
static inline double ts_timed_seconds(const struct ts_timed_source *source, uint64_t ticks)
{
	return (double)ticks / (double)(source->ticks_per_second ? source->ticks_per_second : 1);
}

/** As in `1.250 ms` or `80 ticks`, padded on the left to @p width with at least one space. */
void ts_write_duration(struct ts_buffer *out, const struct ts_timed_source *source, uint64_t ticks,
		       int width);
/** The function's name, and its place if that is known. */
void ts_write_function(struct ts_buffer *out, const struct ts_frame *function);

/** The members `id` and `function`, and `file` and `line` if they are known. */
void ts_write_function_json(struct ts_json *json, const struct ts_timed_source *source,
			    uint32_t function);

#endif
