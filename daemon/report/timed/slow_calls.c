/* The first walks pick the calls and a last one looks into them, so that nothing is gathered for a
 * call that a slower one then displaces. The cut only chooses among the calls: their callers, their
 * callees and the typical calls come from all that the chosen threads did. */
#include "daemon/report/timed/slow_calls.h"

#include "daemon/report/timed/latencies.h"

enum {
	/* A slow call keeps so many parts, those with the most self time, until the typical call's
	 * are known. */
	KEPT_PARTS = 2 * TS_MAX_CALL_PARTS,
	MAX_HELD_PARTS = 8000000,
};

/* A picked call, slow or typical, while the last walk is within it. */
struct open_call {
	struct ts_slow_call *slow; /* NULL for one that is only typical. */
	uint64_t ordinal;
	struct ts_pair_set functions;
	struct ts_call_part_vector parts; /* Under the same numbers. */
};
TS_DEFINE_VECTOR(open_call_vector, struct open_call)

struct slow_search {
	const struct ts_report *report;
	const struct ts_timed_source *source;
	struct ts_slow_calls *found;
	/* One, or one for each function. A full one is a heap with the fastest call first. */
	struct ts_slow_call_vector *heaps;
	size_t picked;
	struct ts_latency *latencies;

	size_t entered;			    /* How many of the calls the last walk has met. */
	struct open_call_vector *open;	    /* By thread, outermost first. */
	struct ts_pair_set typical_numbers; /* By the typical call's function, and the part's. */
	struct ts_call_part_vector typical_parts;
	size_t held_parts;
};

void ts_slow_calls_deinit(struct ts_slow_calls *found)
{
	ts_vector_for_each (call, &found->calls)
		ts_call_part_vector_deinit(&call->parts);
	ts_slow_call_vector_deinit(&found->calls);
	free(found->typical);
	ts_stack_link_vector_deinit(&found->links);
}

static void open_call_deinit(struct open_call *call)
{
	ts_pair_set_deinit(&call->functions);
	ts_call_part_vector_deinit(&call->parts);
}

static void search_deinit(struct slow_search *search)
{
	const struct ts_timed_trace *log = search->source->log;
	for (size_t i = 0; search->heaps && i <= log->functions.size; i++)
		ts_slow_call_vector_deinit(&search->heaps[i]);
	for (size_t i = 0; search->open && i < log->threads.size; i++) {
		ts_vector_for_each (call, &search->open[i])
			open_call_deinit(call);
		open_call_vector_deinit(&search->open[i]);
	}
	free(search->heaps);
	free(search->open);
	free(search->latencies);
	ts_pair_set_deinit(&search->typical_numbers);
	ts_call_part_vector_deinit(&search->typical_parts);
}

static int slowest_first(const void *left, const void *right)
{
	const struct ts_slow_call *a = left, *b = right;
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

static void replace_fastest(struct ts_slow_call_vector *heap, struct ts_slow_call call)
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

static struct ts_slow_call describe(const struct ts_timed_call *call)
{
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	return (struct ts_slow_call){ .ticks = call->ticks,
				      .self_ticks = call->self_ticks,
				      .entered = frame->entered,
				      .ordinal = frame->ordinal,
				      .thread = call->thread,
				      .function = frame->function };
}

static struct ts_error *clear_mark(void *context, const struct ts_timed_call *call)
{
	(void)context;
	call->stack[call->depth - 1].mark = TS_NOT_FOUND;
	return NULL;
}

static struct ts_error *pick_call(void *context, const struct ts_timed_call *call)
{
	struct slow_search *search = context;
	const struct ts_report *report = search->report;
	const struct ts_timed_cut *cut = &search->source->cut;
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	if (!ts_timed_cut_selects(cut, frame) || !ts_timed_cut_spans(cut, frame, call->exited))
		return NULL;
	struct ts_slow_call candidate = describe(call);
	struct ts_slow_call_vector *heap =
		&search->heaps[report->per_function ? frame->function : 0];
	if (heap->size == report->top) {
		if (slowest_first(&candidate, &heap->data[0]) < 0)
			replace_fastest(heap, candidate);
		return NULL;
	}
	if (++search->picked > TS_MAX_SLOWEST)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "that would list more than %d calls; lower top",
				       TS_MAX_SLOWEST);
	if (!ts_slow_call_vector_append(heap, candidate))
		return &ts_enomem;
	if (heap->size == report->top)
		ts_vector_sort(heap, fastest_first);
	return NULL;
}

/* An ordinal says of a typical call that none is wanted, or that none is found yet. */
#define UNWANTED UINT64_MAX
#define UNFOUND (UINT64_MAX - 1)

static struct ts_error *pick_typical(void *context, const struct ts_timed_call *call)
{
	const struct slow_search *search = context;
	uint32_t function = call->stack[call->depth - 1].function;
	struct ts_slow_call *typical = &search->found->typical[function];
	if (typical->ordinal == UNFOUND &&
	    call->ticks == search->latencies[function].figures[TS_FIGURE_MEDIAN])
		*typical = describe(call);
	return NULL;
}

static struct ts_error *link_stack(struct ts_stack_link_vector *links,
				   const struct ts_timed_call *call)
{
	size_t depth = call->depth;
	while (depth && call->stack[depth - 1].mark == TS_NOT_FOUND)
		depth--;
	for (; depth < call->depth; depth++) {
		struct ts_timed_frame *frame = &call->stack[depth];
		struct ts_stack_link link = { frame->argument, frame->function,
					      depth ? frame[-1].mark : TS_NOT_FOUND,
					      frame->has_argument };
		frame->mark = links->size;
		if (!ts_stack_link_vector_append(links, link))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *look_into(void *context, const struct ts_timed_call *call)
{
	struct slow_search *search = context;
	struct ts_slow_calls *found = search->found;
	struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	struct open_call opened = { .ordinal = frame->ordinal };
	frame->mark = TS_NOT_FOUND;
	if (search->entered < found->calls.size &&
	    found->calls.data[search->entered].ordinal == frame->ordinal) {
		struct ts_error *err = link_stack(&found->links, call);
		if (err)
			return err;
		opened.slow = &found->calls.data[search->entered++];
		opened.slow->link = frame->mark;
	} else if (found->typical[frame->function].ordinal != frame->ordinal) {
		return NULL;
	}
	return open_call_vector_append(&search->open[call->thread], opened) ? NULL : &ts_enomem;
}

static struct ts_error *add_part(struct slow_search *search, struct ts_pair_set *numbers,
				 uint32_t scope, struct ts_call_part_vector *parts,
				 struct ts_call_part part)
{
	uint32_t number = ts_pair_set_add(numbers, scope, part.function);
	if (number < parts->size) {
		parts->data[number].calls += part.calls;
		parts->data[number].self_ticks += part.self_ticks;
		return NULL;
	}
	if (++search->held_parts > MAX_HELD_PARTS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "these calls have more than %d parts together; lower top",
				       MAX_HELD_PARTS);
	return ts_call_part_vector_ensure(parts, number, part) ? NULL : &ts_enomem;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct ts_call_part *a = left, *b = right;
	__int128 excess = (__int128)a->self_ticks - a->typical_self_ticks;
	int order = TS_COMPARE((__int128)b->self_ticks - b->typical_self_ticks, excess);
	if (!order)
		order = TS_COMPARE(b->self_ticks, a->self_ticks);
	return order ? order : TS_COMPARE(a->function, b->function);
}

static struct ts_error *close_call(struct slow_search *search, struct open_call_vector *open,
				   uint32_t function)
{
	ts_cleanup(open_call_deinit) struct open_call call = open->data[--open->size];
	struct open_call *outer = open->size ? ts_vector_last(open) : NULL;
	bool is_typical = search->found->typical[function].ordinal == call.ordinal;
	search->held_parts -= call.parts.size;
	ts_vector_for_each (part, &call.parts) {
		struct ts_error *err;
		if ((outer &&
		     (err = add_part(search, &outer->functions, 0, &outer->parts, *part))) ||
		    (is_typical && (err = add_part(search, &search->typical_numbers, function,
						   &search->typical_parts, *part))))
			return err;
	}
	if (!call.slow)
		return NULL;
	ts_vector_sort(&call.parts, heaviest_first);
	size_t count = call.parts.size < KEPT_PARTS ? call.parts.size : KEPT_PARTS;
	struct ts_call_part *kept = calloc(count + 1, sizeof(*kept));
	if (!kept)
		return &ts_enomem;
	memcpy(kept, call.parts.data, count * sizeof(*kept));
	call.slow->parts = (struct ts_call_part_vector){ kept, count, count };
	search->held_parts += count;
	return NULL;
}

static struct ts_error *weigh_part(void *context, const struct ts_timed_call *call)
{
	struct slow_search *search = context;
	struct open_call_vector *open = &search->open[call->thread];
	if (!open->size)
		return NULL;
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	struct open_call *inner = ts_vector_last(open);
	struct ts_error *err = add_part(search, &inner->functions, 0, &inner->parts,
					(struct ts_call_part){ .function = frame->function,
							       .calls = 1,
							       .self_ticks = call->self_ticks });
	return err || inner->ordinal != frame->ordinal ? err
						       : close_call(search, open, frame->function);
}

static void compare_with_typical(const struct slow_search *search, struct ts_slow_call *call)
{
	ts_vector_for_each (part, &call->parts) {
		uint32_t number =
			ts_pair_set_find(&search->typical_numbers, call->function, part->function);
		if (number == TS_NOT_FOUND)
			continue;
		part->typical_calls = search->typical_parts.data[number].calls;
		part->typical_self_ticks = search->typical_parts.data[number].self_ticks;
	}
	ts_vector_sort(&call->parts, heaviest_first);
	if (call->parts.size > TS_MAX_CALL_PARTS)
		call->parts.size = TS_MAX_CALL_PARTS;
}

static int by_ordinal(const void *left, const void *right)
{
	const struct ts_slow_call *a = left, *b = right;
	return TS_COMPARE(a->ordinal, b->ordinal);
}

static struct ts_error *gather_picks(struct slow_search *search)
{
	struct ts_slow_calls *found = search->found;
	size_t count = search->source->log->functions.size;
	for (size_t i = 0; i < count; i++)
		found->typical[i].ordinal = UNWANTED;
	for (size_t i = 0; i < count; i++) {
		ts_vector_for_each (call, &search->heaps[i]) {
			found->typical[call->function].ordinal = UNFOUND;
			if (!ts_slow_call_vector_append(&found->calls, *call))
				return &ts_enomem;
		}
	}
	ts_vector_sort(&found->calls, by_ordinal);
	return NULL;
}

struct ts_error *ts_find_slow_calls(const struct ts_report *report, struct ts_slow_calls *ret)
{
	static const struct ts_timed_visitor picking = { .enter = clear_mark, .exit = pick_call },
					     typical = { .exit = pick_typical },
					     looking = { .enter = look_into, .exit = weigh_part };
	struct ts_timed_source whole = report->input->timed;
	whole.cut = TS_UNCUT;
	whole.cut.threads = report->input->timed.cut.threads;
	size_t count = whole.log->functions.size;
	ts_cleanup(search_deinit) struct slow_search search = {
		.report = report,
		.source = &report->input->timed,
		.found = ret,
		.heaps = calloc(count + 1, sizeof(*search.heaps)),
		.open = calloc(whole.log->threads.size + 1, sizeof(*search.open)),
	};
	ret->typical = calloc(count + 1, sizeof(*ret->typical));
	if (!search.heaps || !search.open || !ret->typical)
		return &ts_enomem;
	struct ts_error *err;
	if ((err = ts_timed_measure(&whole, NULL, count, &picking, &search, &search.latencies)) ||
	    (err = gather_picks(&search)) ||
	    (err = ts_timed_walk(whole.trace, whole.cut, &typical, &search)) ||
	    (err = ts_timed_walk(whole.trace, whole.cut, &looking, &search)))
		return err;
	ts_vector_for_each (call, &ret->calls)
		compare_with_typical(&search, call);
	ts_vector_sort(&ret->calls, slowest_first);
	return NULL;
}
