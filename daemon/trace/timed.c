/* A trace of timed calls: its threads and functions, and its calls as weighted stacks. */
#include "daemon/trace/timed.h"

#include <inttypes.h>
#include <stdio.h>

enum {
	SMALL_ID_LIMIT = 1 << 20,
};

enum {
	CALLS,
	TIME
};

const char *const ts_record_kind_names[] = { "function-enter",
					     "function-exit",
					     "function-tail-exit",
					     "function-enter-arg",
					     "custom-event",
					     "typed-event",
					     NULL };

static const struct ts_value values[] = {
	[CALLS] = { "calls", "calls" }, [TIME] = { "time", "ticks" }, { 0 }
};

struct ts_error *ts_timed_number_thread(struct ts_timed_trace *timed, uint32_t pid, uint32_t tid,
					uint32_t *ret)
{
	struct ts_timed_thread_vector *threads = &timed->threads;
	if ((*ret = ts_pair_set_add(&timed->thread_numbers, pid, tid)) < threads->size)
		return NULL;
	if (*ret == TS_MAX_TRACE_THREADS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the log has more than %d threads; check that it is whole",
				       TS_MAX_TRACE_THREADS);
	struct ts_timed_thread thread = { pid, tid };
	return ts_timed_thread_vector_ensure(threads, *ret, thread) ? NULL : &ts_enomem;
}

struct ts_error *ts_timed_number_by_hash(struct ts_timed_trace *timed, int32_t id, uint32_t *ret)
{
	struct ts_timed_function_vector *functions = &timed->functions;
	struct ts_u32_vector *small = &timed->small_function_numbers;
	if ((*ret = ts_pair_set_add(&timed->function_numbers, 0, (uint32_t)id)) < functions->size)
		return NULL;
	if (*ret == TS_MAX_TIMED_FUNCTIONS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the log has more than %d functions; check that it is whole",
				       TS_MAX_TIMED_FUNCTIONS);
	if (!ts_timed_function_vector_ensure(
		    functions, *ret,
		    (struct ts_timed_function){ .id = id, .location = (uint32_t)id }))
		return &ts_enomem;
	if ((uint32_t)id >= SMALL_ID_LIMIT)
		return NULL;
	while (small->size <= (uint32_t)id)
		if (!ts_u32_vector_append(small, 0))
			return &ts_enomem;
	small->data[id] = *ret + 1;
	return NULL;
}

static struct ts_error *count_record(void *context, const struct ts_timed_record *record)
{
	struct ts_timed_trace *log = context;
	if (!log->record_count++ || record->ticks < log->first_ticks)
		log->first_ticks = record->ticks;
	if (record->ticks > log->last_ticks)
		log->last_ticks = record->ticks;
	if (record->kind < TS_RECORD_CUSTOM_EVENT)
		log->functions.data[record->function].kinds |= 1U << record->kind;
	return NULL;
}

struct ts_error *ts_timed_open(struct ts_trace *trace, struct ts_timed_trace *timed)
{
	static const struct ts_timed_visitor visitor = { .record = count_record };
	trace->timed = timed;
	trace->values = values;
	trace->main_value = TIME;
	struct ts_error *err = ts_timed_walk(trace, TS_UNCUT, &visitor, timed);
	timed->is_checked = true;
	for (size_t i = 0; i < timed->threads.size && !err; i++) {
		char label[32];
		snprintf(label, sizeof(label), "%" PRIu32 ":%" PRIu32, timed->threads.data[i].pid,
			 timed->threads.data[i].tid);
		err = ts_trace_add_thread(trace, ts_text_of(label), &(uint32_t){ 0 });
	}
	return err;
}

bool ts_call_set_add(struct ts_call_set *set, uint64_t ordinal)
{
	while (set->words.size <= ordinal / 64)
		if (!ts_u64_vector_append(&set->words, 0))
			return false;
	set->words.data[ordinal / 64] |= UINT64_C(1) << ordinal % 64;
	return true;
}

struct ts_error *ts_timed_use_callers(struct ts_trace *trace)
{
	struct ts_timed_trace *timed = trace->timed;
	uint32_t name;
	struct ts_error *err = ts_add_name(&trace->names, TS_TEXT("??"), &name);
	if (err)
		return err;
	timed->callers.unknown = timed->functions.size;
	if (!ts_timed_function_vector_append(
		    &timed->functions,
		    (struct ts_timed_function){ .module = TS_NO_MODULE, .location = name }))
		return &ts_enomem;
	timed->callers.is_in_use = true;
	err = ts_timed_walk(trace, TS_UNCUT, &(struct ts_timed_visitor){ 0 }, NULL);
	timed->functions.size -= !timed->faults.unknown_callers;
	return err;
}

void ts_timed_deinit(struct ts_timed_trace *timed)
{
	ts_u64_vector_deinit(&timed->callers.unwound.words);
	ts_u64_vector_deinit(&timed->callers.open.words);
	ts_pair_set_deinit(&timed->callers.direct_calls);
	ts_timed_thread_vector_deinit(&timed->threads);
	ts_timed_function_vector_deinit(&timed->functions);
	ts_pair_set_deinit(&timed->thread_numbers);
	ts_pair_set_deinit(&timed->function_numbers);
	ts_u32_vector_deinit(&timed->small_function_numbers);
}

struct event_feed {
	const struct ts_timed_trace *timed;
	struct ts_event_sink *sink;
};

/* A call's time is known at its exit, so its frame then comes again to be weighed. */
static struct ts_error *put_event(void *context, const struct ts_timed_call *call)
{
	const struct event_feed *feed = context;
	const struct ts_timed_function *function =
		&feed->timed->functions.data[call->stack[call->depth - 1].function];
	struct ts_event event = { .location = function->location,
				  .module = function->module,
				  .weight = feed->sink->value == TIME ? call->self_ticks : 1,
				  .thread = call->thread,
				  .depth = call->depth };
	return ts_event_sink_put(feed->sink, event);
}

struct ts_error *ts_timed_read_events(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	struct ts_timed_visitor visitor = { .enter = put_event,
					    .exit = sink->value == TIME ? put_event : NULL };
	return ts_timed_walk(trace, TS_UNCUT, &visitor, &(struct event_feed){ trace->timed, sink });
}
