#include "daemon/report/calls.h"

#include "daemon/report/frames.h"

struct ts_error *ts_site_matches(const struct ts_sites *sites, const struct ts_site *site,
				 struct ts_patterns *patterns, bool *ret)
{
	size_t count;
	const struct ts_frame *frames = ts_site_frames(sites, site, &count);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer place = { 0 };
	struct ts_error *err = NULL;
	*ret = false;
	for (size_t i = 0; patterns && i < count && !err && !*ret; i++) {
		place.size = 0;
		ts_write_place(&place, &frames[i]);
		if (!(err = ts_buffer_check(&place)) &&
		    !(err = ts_patterns_match(patterns, ts_buffer_view(&place), ret)) && !*ret)
			err = ts_patterns_match(patterns,
						ts_or_unknown(frames[i].function.demangled), ret);
	}
	return err;
}

struct open_call {
	uint32_t depth, mark;
	bool hides_children;
};
TS_DEFINE_VECTOR(call_stack, struct open_call)

struct walk {
	const struct ts_calls *calls;
	ts_call_visitor *visit;
	void *context;
	struct call_stack *stacks; /* By thread. */
};

static struct ts_error *enter(const struct walk *walk, const struct ts_event *event)
{
	const struct ts_calls *calls = walk->calls;
	struct call_stack *stack = &walk->stacks[event->thread];
	while (stack->size && ts_vector_last(stack)->depth >= event->depth)
		stack->size--;
	if (stack->size && ts_vector_last(stack)->hides_children)
		return NULL;

	uint32_t site = ts_sites_find(calls->sites, event);
	struct ts_call call = { event, &calls->sites->all.data[site],
				stack->size ? ts_vector_last(stack)->mark : TS_NOT_FOUND, 0 };
	struct ts_error *err = calls->excluded[site] ? NULL : walk->visit(walk->context, &call);
	if (err)
		return err;
	bool is_last_level = calls->depth && event->depth >= calls->depth;
	struct open_call opened = { event->depth, call.mark,
				    calls->excluded[site] || is_last_level };
	return call_stack_append(stack, opened) ? NULL : &ts_enomem;
}

static struct ts_error *walk_events(void *context, const struct ts_event *events, size_t count)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++)
		if (events[i].kind != TS_EVENT_EXIT)
			err = enter(context, &events[i]);
	return err;
}

struct ts_error *ts_calls_walk(const struct ts_calls *calls, ts_call_visitor *visit, void *context)
{
	size_t thread_count = ts_string_set_size(&calls->trace->threads) + 1;
	struct walk walk = { calls, visit, context, calloc(thread_count, sizeof(*walk.stacks)) };
	if (!walk.stacks)
		return &ts_enomem;
	struct ts_error *err = ts_trace_read(calls->trace, walk_events, &walk);
	for (size_t i = 0; i < thread_count; i++)
		call_stack_deinit(&walk.stacks[i]);
	free(walk.stacks);
	return err;
}
