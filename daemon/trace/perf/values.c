#include "daemon/trace/perf/values.h"

void ts_perf_values_deinit(struct ts_perf_values *values)
{
	ts_perf_count_vector_deinit(&values->events);
	free(values->all);
	ts_string_set_deinit(&values->names);
	free(values->weights);
}

struct ts_error *ts_perf_values_count(struct ts_perf_values *values, uint32_t event,
				      uint64_t period, uint64_t time)
{
	if (event >= TS_MAX_PERF_EVENTS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the recording has more than %d events; record fewer",
				       TS_MAX_PERF_EVENTS);
	while (values->events.size <= event)
		if (!ts_perf_count_vector_append(&values->events, (struct ts_perf_count){ 0 }))
			return &ts_enomem;
	struct ts_perf_count *count = &values->events.data[event];
	count->period_varies |= count->samples++ && count->period != period;
	count->period = period;
	if (!values->samples++ || time < values->first_time)
		values->first_time = time;
	if (time > values->last_time)
		values->last_time = time;
	return NULL;
}

/* Two events may have one name. */
static struct ts_error *add_name(struct ts_string_set *names, const char *event, const char *suffix)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 };
	ts_buffer_format(&name, "%s%s", event, suffix);
	for (size_t i = 0; i < name.size; i++)
		if (name.data[i] < ' ' || name.data[i] > '~')
			name.data[i] = '?';
	while (!name.failed && ts_string_set_find(names, ts_buffer_view(&name)) != TS_NOT_FOUND)
		ts_buffer_format(&name, "#%zu", (ts_string_set_size(names) / 2) + 1);
	return name.failed || ts_string_set_add(names, ts_buffer_view(&name)) == TS_NOT_FOUND
		       ? &ts_enomem
		       : NULL;
}

struct ts_error *ts_perf_values_choose(struct ts_perf_values *values, struct ts_trace *trace)
{
	struct ts_string_set *names = &values->names;
	const size_t room = (2 * values->events.size) + 2;
	struct ts_value *all = values->all = calloc(room, sizeof(*all));
	if (!all || !(values->weights = calloc(room, sizeof(*values->weights))))
		return &ts_enomem;
	all[0] = (struct ts_value){ "samples", "samples" };
	ts_vector_for_each (event, &values->events) {
		size_t value = event->value = ts_string_set_size(names);
		struct ts_error *err;
		if (!event->samples)
			continue;
		if ((err = add_name(names, value ? event->name : "",
				    value ? ".samples" : "samples")) ||
		    (err = add_name(names, event->name, "")))
			return err;
		all[value].unit = "samples";
		all[value + 1].unit = event->is_clock ? "nanoseconds" : "events";
		/* With one period, counts give the same shares, and say how sure those are. */
		if (!value)
			trace->main_value = event->period_varies;
	}
	for (size_t i = 0; i < ts_string_set_size(names); i++)
		all[i].name = ts_string_set_get(names, i).data;
	trace->values = all;
	if (trace->profile.has_times)
		trace->profile.duration = values->last_time - values->first_time;
	return NULL;
}

struct ts_error *ts_perf_put_sample(const struct ts_perf_values *values,
				    const struct ts_trace *trace, struct ts_event_sink *sink,
				    struct ts_sample sample, uint32_t event, uint64_t period)
{
	uint64_t *weights = values->weights + values->events.data[event].value;
	weights[0] = 1;
	weights[1] = period;
	sample.weights = values->weights;
	sample.time -= values->first_time;
	struct ts_error *err = ts_put_sample(trace, sink, &sample);
	weights[0] = weights[1] = 0;
	return err;
}
