#include "daemon/report/tree/timings.h"

#include <inttypes.h>

#include "daemon/report/timed/figures.h"
#include "daemon/report/tree/queries.h"

enum {
	BUCKET_BITS = 2,
	/* A slow call lists this many of its frames. Its node leads to the rest. */
	MAX_LISTED_FRAMES = 100
};

static struct ts_error *begin(struct ts_timings *timings, struct ts_stack_table *stacks,
			      const struct ts_timed_source *source)
{
	const struct ts_timed_trace *log = source->log;
	size_t row_size = sizeof(*timings->functions) + sizeof(*timings->latencies);
	struct ts_error *err = ts_stack_table_spend(
		stacks, (log->functions.size * row_size) +
				(log->threads.size * sizeof(*log->threads.data)));
	if (err)
		return err;
	*timings = (struct ts_timings){
		.count = log->functions.size,
		.functions = calloc(log->functions.size + 1, sizeof(*timings->functions)),
		.ticks_per_second = source->ticks_per_second,
		.first_ticks = log->first_ticks,
		.last_ticks = log->last_ticks,
		.record_count = log->record_count,
	};
	if (!timings->functions)
		return &ts_enomem;
	for (size_t i = 0; i < timings->count; i++)
		timings->functions[i].frame = stacks->input_frames.data[i];
	ts_vector_for_each (thread, &log->threads)
		if (!ts_timed_thread_vector_append(&timings->threads, *thread))
			return &ts_enomem;
	return NULL;
}

void ts_timings_deinit(struct ts_timings *timings)
{
	free(timings->functions);
	free(timings->latencies);
	ts_pair_set_deinit(&timings->buckets);
	ts_u64_vector_deinit(&timings->bucket_counts);
	ts_timed_thread_vector_deinit(&timings->threads);
	*timings = (struct ts_timings){ 0 };
}

static void rank_call(struct ts_function_timings *function, const struct ts_timed_call *call)
{
	size_t place = function->slow_count;
	while (place && function->slowest[place - 1].ticks < call->ticks)
		place--;
	if (place == TS_SLOW_CALLS)
		return;
	function->slow_count += function->slow_count < TS_SLOW_CALLS;
	struct ts_slow_call *slot = &function->slowest[place];
	memmove(slot + 1, slot, (function->slow_count - place - 1) * sizeof(*slot));
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	*slot = (struct ts_slow_call){ .ticks = call->ticks,
				       .self_ticks = call->self_ticks,
				       .entered = frame->entered,
				       .argument = frame->argument,
				       .thread = call->thread,
				       .node = frame->mark,
				       .has_argument = frame->has_argument };
}

struct timing_pass {
	struct ts_timings *timings;
	struct ts_stack_table *stacks;
};

static struct ts_error *enter_call(void *context, const struct ts_timed_call *call)
{
	return ts_stack_table_enter(((struct timing_pass *)context)->stacks, call);
}

static struct ts_error *exit_call(void *context, const struct ts_timed_call *call)
{
	const struct timing_pass *pass = context;
	struct ts_timings *timings = pass->timings;
	struct ts_error *err = ts_stack_table_exit(pass->stacks, call);
	if (err)
		return err;
	uint32_t function = call->stack[call->depth - 1].function;
	rank_call(&timings->functions[function], call);
	uint32_t number = ts_pair_set_add(&timings->buckets, function,
					  ts_bucket_of(call->ticks, BUCKET_BITS));
	if (number < timings->bucket_counts.size) {
		timings->bucket_counts.data[number]++;
		return NULL;
	}
	if (!ts_u64_vector_ensure(&timings->bucket_counts, number, 1))
		return &ts_enomem;
	return ts_stack_table_spend(pass->stacks, TS_PAIR_PEAK_BYTES + sizeof(uint64_t));
}

struct ts_error *ts_timings_fill(struct ts_timings *timings, struct ts_stack_table *stacks,
				 const struct ts_report *report)
{
	static const struct ts_timed_visitor visitor = { .enter = enter_call, .exit = exit_call };
	const struct ts_timed_source *source = &report->input->timed;
	struct ts_error *err;
	if ((err = ts_stack_table_begin(stacks, report)) ||
	    (err = begin(timings, stacks, source)) ||
	    (err = ts_timed_measure(source, NULL, timings->count, &visitor,
				    &(struct timing_pass){ timings, stacks }, &timings->latencies)))
		return err;
	ts_stack_table_end(stacks);
	/* The source's names will not last. */
	for (size_t i = 0; i < timings->count; i++)
		timings->latencies[i].name = ts_string_set_get(
			&stacks->strings,
			stacks->frames.data[timings->functions[i].frame].function);
	return NULL;
}

size_t ts_timings_bytes(const struct ts_timings *timings)
{
	return (timings->count * (sizeof(*timings->functions) + sizeof(*timings->latencies))) +
	       (timings->bucket_counts.size *
		(2 * sizeof(struct ts_pair_slot) + sizeof(uint64_t))) +
	       (timings->threads.size * sizeof(struct ts_timed_thread));
}

static void write_row(const struct ts_timings *timings, const struct ts_tree *tree,
		      uint32_t function, const char *key, struct ts_json *json)
{
	ts_json_begin_object(json, key);
	ts_json_key(json, "id");
	ts_buffer_format(json->out, "%" PRId32, timings->latencies[function].id);
	ts_tree_write_frame(tree, timings->functions[function].frame, json);
	ts_write_latency_json(json, &timings->latencies[function]);
	ts_json_end_object(json);
}

struct ts_error *ts_timings_write_table(const struct ts_timings *timings,
					const struct ts_tree *tree,
					const struct ts_latency_query *query, struct ts_json *json)
{
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector rows = { 0 };
	for (uint32_t i = 0; i < timings->count; i++)
		if (timings->latencies[i].figures[TS_FIGURE_COUNT] &&
		    ts_tree_frame_contains(tree, timings->functions[i].frame, query->search) &&
		    !ts_u32_vector_append(&rows, i))
			return &ts_enomem;
	ts_sort_latencies(timings->latencies, &rows, query->sort, query->descending);
	ts_json_number(json, "count", rows.size);
	for (size_t i = 0; i < rows.size; i++) {
		const struct ts_latency *latency = &timings->latencies[rows.data[i]];
		if (query->located_name
			    ? ts_text_equal(latency->name, ts_text_of(query->located_name))
			    : latency->id == query->located_id) {
			ts_json_number(json, "position", i);
			break;
		}
	}
	ts_json_begin_array(json, "functions");
	for (size_t i = query->offset; i < rows.size && i - query->offset < query->limit; i++)
		write_row(timings, tree, rows.data[i], NULL, json);
	ts_json_end_array(json);
	return NULL;
}

static void write_histogram(const struct ts_timings *timings, uint32_t function,
			    struct ts_json *json)
{
	const uint64_t *figures = timings->latencies[function].figures;
	ts_json_begin_array(json, "histogram");
	for (uint64_t bucket = ts_bucket_of(figures[TS_FIGURE_MIN], BUCKET_BITS);
	     bucket <= ts_bucket_of(figures[TS_FIGURE_MAX], BUCKET_BITS); bucket++) {
		uint32_t number = ts_pair_set_find(&timings->buckets, function, bucket);
		uint64_t low, high;
		ts_bucket_bounds(bucket, BUCKET_BITS, &low, &high);
		ts_json_begin_object(json, NULL);
		ts_write_u64_json(json, "min", low);
		ts_write_u64_json(json, "max", high);
		ts_json_number(json, "count",
			       number == TS_NOT_FOUND ? 0 : timings->bucket_counts.data[number]);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}

static void write_slow_call(const struct ts_timings *timings, const struct ts_tree *tree,
			    const struct ts_slow_call *call, struct ts_json *json)
{
	ts_json_begin_object(json, NULL);
	ts_write_u64_json(json, "duration", call->ticks);
	ts_write_u64_json(json, "self", call->self_ticks);
	ts_write_u64_json(json, "entered", call->entered);
	ts_json_number(json, "pid", timings->threads.data[call->thread].pid);
	ts_json_number(json, "tid", timings->threads.data[call->thread].tid);
	if (call->has_argument)
		ts_write_u64_json(json, "argument", call->argument);
	ts_json_number(json, "node", call->node);
	ts_json_begin_array(json, "stack");
	for (uint32_t node = call->node, count = 0;
	     node != TS_STACK_ROOT && count < MAX_LISTED_FRAMES;
	     node = tree->stacks.nodes.data[node].parent, count++) {
		ts_json_begin_object(json, NULL);
		ts_tree_write_frame(tree, tree->stacks.nodes.data[node].frame, json);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
	ts_json_end_object(json);
}

struct ts_error *ts_timings_write_function(const struct ts_timings *timings,
					   const struct ts_tree *tree, int32_t id,
					   struct ts_json *json)
{
	uint32_t number = 0;
	while (number < timings->count && timings->latencies[number].id != id)
		number++;
	if (number == timings->count || !timings->latencies[number].figures[TS_FIGURE_COUNT])
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "the log has no finished call of the function %" PRId32
				       "; take function_id from /v1/latencies",
				       id);
	write_row(timings, tree, number, "function", json);
	write_histogram(timings, number, json);
	const struct ts_function_timings *function = &timings->functions[number];
	ts_json_begin_array(json, "slowest");
	for (size_t i = 0; i < function->slow_count; i++)
		write_slow_call(timings, tree, &function->slowest[i], json);
	ts_json_end_array(json);
	return NULL;
}
