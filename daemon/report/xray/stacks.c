/* The calls as folded stacks, weighed by their self time in ticks. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/report/folded.h"
#include "daemon/report/xray/figures.h"
#include "daemon/report/xray/statistics.h"

/* Each line spells out its stack, so the text grows with the square of the depth. And exceptions
 * that are caught in a loop deepen a stack without end. */
enum {
	MAX_DEPTH = 5000
};

struct folding {
	struct ts_folded folded;
	uint32_t ellipsis; /* The name that stands for the callers past MAX_DEPTH. */
	uint32_t *names;   /* By function. */
	uint32_t *roots;   /* By thread: the stack under its outermost calls. */
};

static struct ts_error *enter_call(void *context, const struct ts_xray_call *call)
{
	struct folding *folding = context;
	struct ts_xray_frame *frame = &call->stack[call->depth - 1];
	uint32_t parent = call->depth > 1 ? frame[-1].mark : folding->roots[call->thread];
	struct ts_error *err = NULL;
	if (call->depth > MAX_DEPTH)
		err = ts_folded_push(&folding->folded, call->stack[MAX_DEPTH - 1].mark,
				     folding->ellipsis, &parent);
	return err ? err
		   : ts_folded_push(&folding->folded, parent, folding->names[frame->function],
				    &frame->mark);
}

static struct ts_error *exit_call(void *context, const struct ts_xray_call *call)
{
	struct folding *folding = context;
	uint32_t stack = call->stack[call->depth - 1].mark;
	return ts_xray_add_ticks(&folding->folded.stacks.data[stack].weight, call->self_ticks);
}

static struct ts_error *push_thread(struct ts_folded *folded, struct ts_xray_thread thread,
				    uint32_t *ret)
{
	char text[sizeof("thread_4294967295_4294967295")];
	snprintf(text, sizeof(text), "thread_%" PRIu32 "_%" PRIu32, thread.pid, thread.tid);
	uint32_t name;
	struct ts_error *err = ts_folded_name(folded, ts_text_of(text), &name);
	return err ? err : ts_folded_push(folded, TS_NOT_FOUND, name, ret);
}

static struct ts_error *fold(struct folding *folding, const struct ts_xray_statistics *statistics)
{
	const struct ts_xray_source *source = statistics->source;
	const struct ts_xray_log *log = source->log;
	struct ts_error *err = ts_folded_name(&folding->folded, TS_TEXT("..."), &folding->ellipsis);
	for (size_t i = 0; i < log->functions.size && !err; i++)
		err = ts_folded_name(&folding->folded, source->functions[i].function.demangled,
				     &folding->names[i]);
	for (size_t i = 0; i < log->threads.size && !err; i++) {
		folding->roots[i] = TS_NOT_FOUND;
		if (statistics->per_thread)
			err = push_thread(&folding->folded, log->threads.data[i],
					  &folding->roots[i]);
	}
	static const struct ts_xray_visitor visitor = { .enter = enter_call, .exit = exit_call };
	return err ? err : ts_xray_walk(source->trace, source->cut, &visitor, folding);
}

struct ts_error *ts_xray_write_folded(const struct ts_xray_statistics *statistics,
				      struct ts_stream *out)
{
	const struct ts_xray_log *log = statistics->source->log;
	ts_cleanup_free uint32_t *names = calloc(log->functions.size + 1, sizeof(*names));
	ts_cleanup_free uint32_t *roots = calloc(log->threads.size + 1, sizeof(*roots));
	struct folding folding = { .names = names, .roots = roots };
	struct ts_error *err = names && roots ? fold(&folding, statistics) : &ts_enomem;
	if (!err)
		err = ts_folded_write(&folding.folded, out);
	ts_folded_deinit(&folding.folded);
	return err;
}
