#include "daemon/report/calls.h"

struct open_call {
	uint32_t depth, mark;
	bool hides_callees, takes_their_weight;
};
TS_DEFINE_VECTOR(call_stack, struct open_call)

struct call_walk {
	const struct ts_report *report;
	bool counts_calls; /* A hidden call is not one more of its caller, but its time is. */
	ts_call_visitor *visit;
	void *context;
	struct call_stack *stacks; /* By thread. */
};

/* A frame below the last level gives its weight to that level, unless it is excluded. */
static struct ts_error *enter_hidden(const struct call_walk *walk, struct call_stack *stack,
				     struct ts_call *call)
{
	const struct ts_sites *sites = &walk->report->input->sites;
	if (!sites->all.data[ts_sites_find(sites, call->event)].is_excluded)
		return walk->visit(walk->context, call);
	struct open_call excluded = { .depth = call->event->depth, .hides_callees = true };
	return call_stack_append(stack, excluded) ? NULL : &ts_enomem;
}

static struct ts_error *enter(const struct call_walk *walk, const struct ts_event *event)
{
	const struct ts_report *report = walk->report;
	struct call_stack *stack = &walk->stacks[event->thread];
	while (stack->size && ts_vector_last(stack)->depth >= event->depth)
		stack->size--;
	struct open_call caller = stack->size ? *ts_vector_last(stack) : (struct open_call){ 0 };
	struct ts_call call = { .event = event, .mark = caller.mark };
	if (caller.hides_callees)
		return caller.takes_their_weight ? enter_hidden(walk, stack, &call) : NULL;

	const struct ts_sites *sites = &report->input->sites;
	call.site = &sites->all.data[ts_sites_find(sites, event)];
	bool is_excluded = call.site->is_excluded;
	bool is_dropped = call.site->is_dropped && stack->size;
	if (is_dropped)
		call.site = NULL;
	struct ts_error *err = is_excluded ? NULL : walk->visit(walk->context, &call);
	if (err)
		return err;
	bool is_last_level = is_dropped || (report->depth && event->depth >= report->depth);
	struct open_call opened = { event->depth, call.mark, is_excluded || is_last_level,
				    !is_excluded && !walk->counts_calls };
	return call_stack_append(stack, opened) ? NULL : &ts_enomem;
}

static struct ts_error *walk_events(void *context, const struct ts_event *events, size_t count)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++)
		err = enter(context, &events[i]);
	return err;
}

struct ts_error *ts_walk_calls(const struct ts_report *report, ts_call_visitor *visit,
			       void *context)
{
	const struct ts_trace *trace = report->input->trace;
	size_t thread_count = ts_string_set_size(&trace->threads) + 1;
	struct call_walk walk = { report, ts_trace_yields(trace, TS_FORM_CALLS) && !report->value,
				  visit, context, calloc(thread_count, sizeof(*walk.stacks)) };
	if (!walk.stacks)
		return &ts_enomem;
	struct ts_error *err = ts_trace_read(trace, report->value, walk_events, &walk);
	for (size_t i = 0; i < thread_count; i++)
		call_stack_deinit(&walk.stacks[i]);
	free(walk.stacks);
	return err;
}
