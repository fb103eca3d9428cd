/** @file
 * The values of a profile of perf's. Each event with samples has two: their count, and the sum of
 * their periods. A zeroed table is empty. */
#ifndef TS_PERF_VALUES_H
#define TS_PERF_VALUES_H

#include "daemon/trace/samples.h"

enum {
	TS_MAX_PERF_EVENTS = 4096
};

struct ts_perf_count {
	const char *name; /* Set by the caller, like the next, before the values are chosen. */
	bool is_clock;	  /* Its periods are nanoseconds. */
	bool period_varies;
	uint64_t samples, period;
	size_t value; /* That of its count. */
};
TS_DEFINE_VECTOR(ts_perf_count_vector, struct ts_perf_count)

struct ts_perf_values {
	struct ts_perf_count_vector events;
	uint64_t samples, first_time, last_time;
	struct ts_value *all;
	struct ts_string_set names;
	uint64_t *weights;
};

void ts_perf_values_deinit(struct ts_perf_values *values);

/** Count a sample of the event with that number. */
ts_must_check struct ts_error *ts_perf_values_count(struct ts_perf_values *values, uint32_t event,
						    uint64_t period, uint64_t time);
/** Set the values and the duration of @p trace, whose `has_times` is set. The first event is the
 * main one. */
ts_must_check struct ts_error *ts_perf_values_choose(struct ts_perf_values *values,
						     struct ts_trace *trace);
/** As ts_put_sample(), for one that was counted. Its time is as it was then. */
ts_must_check struct ts_error *ts_perf_put_sample(const struct ts_perf_values *values,
						  const struct ts_trace *trace,
						  struct ts_event_sink *sink,
						  struct ts_sample sample, uint32_t event,
						  uint64_t period);

#endif
