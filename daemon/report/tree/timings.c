#include "daemon/report/tree/timings.h"

#include <inttypes.h>

#include "daemon/report/tree/queries.h"
#include "daemon/report/xray/figures.h"

/* Four buckets for each power of two, and one for each number of ticks below 8. */
enum {
	STEPS = 4,
	/* A slow call lists this many of its frames. Its node leads to the rest. */
	MAX_LISTED_FRAMES = 100
};

static uint64_t bucket_of(uint64_t ticks)
{
	uint64_t shift = 61 - __builtin_clzll(ticks | STEPS);
	return (shift * STEPS) + (ticks >> shift);
}

static uint64_t bucket_shift(uint64_t bucket)
{
	return bucket < STEPS ? 0 : (bucket / STEPS) - 1;
}

struct ts_error *ts_timings_begin(struct ts_timings *timings, struct ts_tree *tree,
				  const struct ts_xray_source *source)
{
	const struct ts_xray_log *log = source->log;
	size_t row_size = sizeof(*timings->functions) + sizeof(*timings->latencies);
	struct ts_error *err =
		ts_tree_spend(tree, (log->functions.size * row_size) +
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
		timings->functions[i].id = log->functions.data[i].id;
	ts_vector_for_each (thread, &log->threads)
		if (!ts_xray_thread_vector_append(&timings->threads, *thread))
			return &ts_enomem;
	return NULL;
}

void ts_timings_deinit(struct ts_timings *timings)
{
	free(timings->functions);
	free(timings->latencies);
	ts_pair_set_deinit(&timings->buckets);
	ts_u64_vector_deinit(&timings->bucket_counts);
	ts_xray_thread_vector_deinit(&timings->threads);
	*timings = (struct ts_timings){ 0 };
}

static void rank_call(struct ts_timed_function *function, const struct ts_xray_call *call)
{
	size_t place = function->slow_count;
	while (place && function->slowest[place - 1].ticks < call->ticks)
		place--;
	if (place == TS_SLOW_CALLS)
		return;
	function->slow_count += function->slow_count < TS_SLOW_CALLS;
	struct ts_slow_call *slot = &function->slowest[place];
	memmove(slot + 1, slot, (function->slow_count - place - 1) * sizeof(*slot));
	const struct ts_xray_frame *frame = &call->stack[call->depth - 1];
	*slot = (struct ts_slow_call){ .ticks = call->ticks,
				       .self_ticks = call->self_ticks,
				       .entered = frame->entered,
				       .argument = frame->argument,
				       .thread = call->thread,
				       .node = frame->mark,
				       .has_argument = frame->has_argument };
}

struct ts_error *ts_timings_add(struct ts_timings *timings, struct ts_tree *tree,
				const struct ts_xray_call *call)
{
	uint32_t function = call->stack[call->depth - 1].function;
	rank_call(&timings->functions[function], call);
	uint32_t number = ts_pair_set_add(&timings->buckets, function, bucket_of(call->ticks));
	if (number < timings->bucket_counts.size) {
		timings->bucket_counts.data[number]++;
		return NULL;
	}
	if (number == TS_NOT_FOUND || !ts_u64_vector_append(&timings->bucket_counts, 1))
		return &ts_enomem;
	return ts_tree_spend(tree, TS_PAIR_PEAK_BYTES + sizeof(uint64_t));
}

size_t ts_timings_bytes(const struct ts_timings *timings)
{
	return (timings->count * (sizeof(*timings->functions) + sizeof(*timings->latencies))) +
	       (timings->bucket_counts.size *
		(2 * sizeof(struct ts_pair_slot) + sizeof(uint64_t))) +
	       (timings->threads.size * sizeof(struct ts_xray_thread));
}

struct table {
	const struct ts_timings *timings;
	const struct ts_tree *tree;
	const struct ts_latency_query *query;
};

static struct ts_text name_of(const struct table *table, uint32_t function)
{
	const struct ts_tree *tree = table->tree;
	uint32_t frame = table->timings->functions[function].frame;
	return ts_string_set_get(&tree->strings, tree->frames.data[frame].function);
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct table *table = context;
	const struct ts_timings *timings = table->timings;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	unsigned sort = table->query->sort;
	int by_id = TS_XRAY_COMPARE(timings->functions[a].id, timings->functions[b].id);
	int order = sort == TS_XRAY_BY_NAME ? ts_text_compare(name_of(table, a), name_of(table, b))
					    : by_id;
	if (sort < TS_XRAY_FIGURES)
		order = TS_XRAY_COMPARE(timings->latencies[a].figures[sort],
					timings->latencies[b].figures[sort]);
	if (table->query->descending)
		order = -order;
	return order ? order : by_id;
}

static void write_row(const struct ts_timings *timings, const struct ts_tree *tree,
		      uint32_t function, const char *key, struct ts_json *json)
{
	ts_json_begin_object(json, key);
	ts_json_key(json, "id");
	ts_buffer_format(json->out, "%" PRId32, timings->functions[function].id);
	ts_tree_write_frame(tree, timings->functions[function].frame, json);
	ts_xray_write_latency_json(json, &timings->latencies[function]);
	ts_json_end_object(json);
}

struct ts_error *ts_timings_write_table(const struct ts_timings *timings,
					const struct ts_tree *tree,
					const struct ts_latency_query *query, struct ts_json *json)
{
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector rows = { 0 };
	for (uint32_t i = 0; i < timings->count; i++)
		if (timings->latencies[i].figures[TS_XRAY_COUNT] &&
		    ts_tree_frame_contains(tree, timings->functions[i].frame, query->search) &&
		    !ts_u32_vector_append(&rows, i))
			return &ts_enomem;
	if (rows.size)
		qsort_r(rows.data, rows.size, sizeof(*rows.data), compare_rows,
			&(struct table){ timings, tree, query });
	ts_json_number(json, "count", rows.size);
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
	for (uint64_t bucket = bucket_of(figures[TS_XRAY_MIN]);
	     bucket <= bucket_of(figures[TS_XRAY_MAX]); bucket++) {
		uint32_t number = ts_pair_set_find(&timings->buckets, function, bucket);
		uint64_t shift = bucket_shift(bucket), low = (bucket - (shift * STEPS)) << shift;
		ts_json_begin_object(json, NULL);
		ts_xray_write_u64_json(json, "min", low);
		ts_xray_write_u64_json(json, "max", low + ((UINT64_C(1) << shift) - 1));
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
	ts_xray_write_u64_json(json, "duration", call->ticks);
	ts_xray_write_u64_json(json, "self", call->self_ticks);
	ts_xray_write_u64_json(json, "entered", call->entered);
	ts_json_number(json, "pid", timings->threads.data[call->thread].pid);
	ts_json_number(json, "tid", timings->threads.data[call->thread].tid);
	if (call->has_argument)
		ts_xray_write_u64_json(json, "argument", call->argument);
	ts_json_number(json, "node", call->node);
	ts_json_begin_array(json, "stack");
	for (uint32_t node = call->node, count = 0;
	     node != TS_TREE_ROOT && count < MAX_LISTED_FRAMES;
	     node = tree->nodes.data[node].parent, count++) {
		ts_json_begin_object(json, NULL);
		ts_tree_write_frame(tree, tree->nodes.data[node].frame, json);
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
	while (number < timings->count && timings->functions[number].id != id)
		number++;
	if (number == timings->count || !timings->latencies[number].figures[TS_XRAY_COUNT])
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "the log has no finished call of the function %" PRId32
				       "; take function_id from /v1/latencies",
				       id);
	write_row(timings, tree, number, "function", json);
	write_histogram(timings, number, json);
	const struct ts_timed_function *function = &timings->functions[number];
	ts_json_begin_array(json, "slowest");
	for (size_t i = 0; i < function->slow_count; i++)
		write_slow_call(timings, tree, &function->slowest[i], json);
	ts_json_end_array(json);
	return NULL;
}
