/* The slowest calls. One walk picks them and a second takes their stacks, so that no stack is
 * copied for a call that a slower one then displaces. */
#include <inttypes.h>

#include "common/hash.h"
#include "daemon/report/report.h"
#include "daemon/report/timed/figures.h"

struct slow_call {
	uint64_t ticks, self_ticks, entered;
	uint64_t ordinal; /* Among the walk's exits. */
	uint32_t thread;
	uint32_t link; /* The innermost of its stack. */
};
TS_DEFINE_VECTOR(slow_call_vector, struct slow_call)

/* A frame of one or more stacks. */
struct stack_link {
	uint64_t argument;
	uint32_t function;
	uint32_t caller; /* TS_NOT_FOUND for the outermost. */
	bool has_argument;
};
TS_DEFINE_VECTOR(link_vector, struct stack_link)

struct slow_search {
	const struct ts_report *report;
	/* One, or one for each function. A full one is a heap with the fastest call first. */
	struct slow_call_vector *heaps;
	size_t picked;
	uint64_t ordinal;
	struct slow_call_vector calls;
	size_t linked; /* How many of the calls have their stack. */
	struct link_vector links;
};

static void search_deinit(struct slow_search *search)
{
	slow_call_vector_deinit(&search->calls);
	link_vector_deinit(&search->links);
}

static int slowest_first(const void *left, const void *right)
{
	const struct slow_call *a = left, *b = right;
	if (a->ticks != b->ticks)
		return TS_COMPARE(b->ticks, a->ticks);
	if (a->entered != b->entered)
		return TS_COMPARE(a->entered, b->entered);
	return TS_COMPARE(a->ordinal, b->ordinal);
}

static int fastest_first(const void *a, const void *b)
{
	return -slowest_first(a, b);
}

static int by_ordinal(const void *left, const void *right)
{
	const struct slow_call *a = left, *b = right;
	return TS_COMPARE(a->ordinal, b->ordinal);
}

static void replace_fastest(struct slow_call_vector *heap, struct slow_call call)
{
	size_t hole = 0;
	for (size_t child = 1; child < heap->size; hole = child, child = 2 * child + 1) {
		if (child + 1 < heap->size &&
		    fastest_first(&heap->data[child + 1], &heap->data[child]) < 0)
			child++;
		if (fastest_first(&call, &heap->data[child]) < 0)
			break;
		heap->data[hole] = heap->data[child];
	}
	heap->data[hole] = call;
}

static struct ts_error *pick_call(void *context, const struct ts_timed_call *call)
{
	struct slow_search *search = context;
	const struct ts_report *report = search->report;
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	struct slow_call candidate = {
		.ticks = call->ticks,
		.self_ticks = call->self_ticks,
		.entered = frame->entered,
		.ordinal = search->ordinal++,
		.thread = call->thread,
	};
	const bool *wanted = report->input->timed.cut.functions;
	if (wanted && !wanted[frame->function])
		return NULL;
	struct slow_call_vector *heap = &search->heaps[report->per_function ? frame->function : 0];
	if (heap->size == report->top) {
		if (slowest_first(&candidate, &heap->data[0]) < 0)
			replace_fastest(heap, candidate);
		return NULL;
	}
	if (++search->picked > TS_MAX_SLOWEST)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "that would list more than %d calls; lower top",
				       TS_MAX_SLOWEST);
	if (!slow_call_vector_append(heap, candidate))
		return &ts_enomem;
	if (heap->size == report->top)
		ts_vector_sort(heap, fastest_first);
	return NULL;
}

/* The cut's functions choose among the calls, and must not take the callers off their stacks. */
static struct ts_error *walk(struct slow_search *search, const struct ts_timed_visitor *visitor)
{
	const struct ts_timed_source *source = &search->report->input->timed;
	struct ts_timed_cut cut = source->cut;
	cut.functions = NULL;
	search->ordinal = 0;
	return ts_timed_walk(source->trace, cut, visitor, search);
}

static struct ts_error *pick_calls(struct slow_search *search)
{
	const struct ts_report *report = search->report;
	size_t count = report->per_function ? report->input->timed.log->functions.size : 1;
	ts_cleanup_free struct slow_call_vector *heaps = calloc(count + 1, sizeof(*heaps));
	if (!heaps)
		return &ts_enomem;
	search->heaps = heaps;
	struct ts_error *err = walk(search, &(struct ts_timed_visitor){ .exit = pick_call });
	search->heaps = NULL;
	for (size_t i = 0; i < count; i++) {
		ts_vector_for_each (call, &heaps[i])
			if (!err && !slow_call_vector_append(&search->calls, *call))
				err = &ts_enomem;
		slow_call_vector_deinit(&heaps[i]);
	}
	return err;
}

static struct ts_error *clear_mark(void *context, const struct ts_timed_call *call)
{
	(void)context;
	call->stack[call->depth - 1].mark = TS_NOT_FOUND;
	return NULL;
}

static struct ts_error *link_stack(void *context, const struct ts_timed_call *call)
{
	struct slow_search *search = context;
	if (search->linked == search->calls.size ||
	    search->calls.data[search->linked].ordinal != search->ordinal++)
		return NULL;
	size_t depth = call->depth;
	while (depth && call->stack[depth - 1].mark == TS_NOT_FOUND)
		depth--;
	for (; depth < call->depth; depth++) {
		struct ts_timed_frame *frame = &call->stack[depth];
		struct stack_link link = { frame->argument, frame->function,
					   depth ? frame[-1].mark : TS_NOT_FOUND,
					   frame->has_argument };
		frame->mark = search->links.size;
		if (!link_vector_append(&search->links, link))
			return &ts_enomem;
	}
	search->calls.data[search->linked++].link = call->stack[call->depth - 1].mark;
	return NULL;
}

static struct ts_error *find_slowest(struct slow_search *search)
{
	struct ts_error *err = pick_calls(search);
	if (err)
		return err;
	ts_vector_sort(&search->calls, by_ordinal);
	err = walk(search, &(struct ts_timed_visitor){ .enter = clear_mark, .exit = link_stack });
	ts_vector_sort(&search->calls, slowest_first);
	return err;
}

static struct ts_error *write_call(const struct slow_search *search, const struct slow_call *call,
				   struct ts_stream *out)
{
	const struct ts_timed_source *source = &search->report->input->timed;
	struct ts_timed_thread thread = source->log->threads.data[call->thread];
	struct ts_buffer *text = &out->buffer;
	ts_buffer_string(text, "took");
	ts_write_duration(text, source, call->ticks, 0);
	ts_buffer_string(text, ", self");
	ts_write_duration(text, source, call->self_ticks, 0);
	/* In full, so that it can start a window. */
	uint64_t start = call->entered - source->log->first_ticks;
	if (source->ticks_per_second)
		ts_buffer_format(text, ", at %.9f s", ts_timed_seconds(source, start));
	else
		ts_buffer_format(text, ", at %" PRIu64 " ticks", start);
	ts_buffer_format(text, ", process %" PRIu32 ", thread %" PRIu32 "\n", thread.pid,
			 thread.tid);
	struct ts_error *err = NULL;
	for (uint32_t i = call->link; i != TS_NOT_FOUND && !err; i = search->links.data[i].caller) {
		const struct stack_link *link = &search->links.data[i];
		ts_buffer_string(text, "    ");
		ts_write_function(text, &source->functions[link->function]);
		if (link->has_argument)
			ts_buffer_format(text, "  argument %" PRIu64, link->argument);
		ts_buffer_char(text, '\n');
		err = ts_stream_pump(out);
	}
	return err;
}

struct ts_error *ts_write_slowest(const struct ts_report *report)
{
	ts_cleanup(search_deinit) struct slow_search search = { .report = report };
	struct ts_error *err = find_slowest(&search);
	for (size_t i = 0; i < search.calls.size && !err; i++)
		err = write_call(&search, &search.calls.data[i], report->out);
	return err;
}

static struct ts_error *write_call_json(const struct slow_search *search,
					const struct slow_call *call, struct ts_json *json,
					struct ts_stream *out)
{
	const struct ts_timed_source *source = &search->report->input->timed;
	struct ts_timed_thread thread = source->log->threads.data[call->thread];
	ts_json_begin_object(json, NULL);
	ts_write_u64_json(json, "duration", call->ticks);
	ts_write_u64_json(json, "self", call->self_ticks);
	ts_write_u64_json(json, "entered", call->entered);
	ts_json_number(json, "pid", thread.pid);
	ts_json_number(json, "tid", thread.tid);
	ts_json_begin_array(json, "stack");
	struct ts_error *err = NULL;
	for (uint32_t i = call->link; i != TS_NOT_FOUND && !err; i = search->links.data[i].caller) {
		const struct stack_link *link = &search->links.data[i];
		ts_json_begin_object(json, NULL);
		ts_write_function_json(json, source, link->function);
		if (link->has_argument)
			ts_write_u64_json(json, "argument", link->argument);
		ts_json_end_object(json);
		err = ts_stream_pump(out);
	}
	ts_json_end_array(json);
	ts_json_end_object(json);
	return err;
}

struct ts_error *ts_write_slowest_json(const struct ts_report *report)
{
	struct ts_json *json = report->json;
	ts_cleanup(search_deinit) struct slow_search search = { .report = report };
	struct ts_error *err = find_slowest(&search);
	ts_json_number(json, "ticks_per_second", report->input->timed.ticks_per_second);
	ts_write_u64_json(json, "first_ticks", report->input->timed.log->first_ticks);
	ts_json_begin_array(json, "calls");
	for (size_t i = 0; i < search.calls.size && !err; i++)
		err = write_call_json(&search, &search.calls.data[i], json, report->out);
	ts_json_end_array(json);
	return err;
}
