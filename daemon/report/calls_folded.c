/* The calls as folded stacks, weighed by their number. */
#include "daemon/report/calls.h"
#include "daemon/report/folded.h"

struct folding {
	const struct ts_calls *calls;
	struct ts_folded folded;
	uint32_t *frame_names; /* By frame of the sites, and last for the unknown one. */
};

static struct ts_error *name_frames(struct folding *folding)
{
	const struct ts_frame_vector *frames = &folding->calls->sites->frames;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 };
	struct ts_error *err = ts_folded_name(&folding->folded, TS_TEXT("??"),
					      &folding->frame_names[frames->size]);
	for (size_t i = 0; i < frames->size && !err; i++)
		err = ts_folded_frame_name(&folding->folded, &frames->data[i],
					   folding->calls->lines, &name, &folding->frame_names[i]);
	return err;
}

static struct ts_error *fold_call(void *context, struct ts_call *call)
{
	struct folding *folding = context;
	const struct ts_site *site = call->site;
	size_t first = site->frame_count ? site->first_frame : folding->calls->sites->frames.size;
	call->mark = call->parent_mark;
	for (size_t i = site->frame_count ? site->frame_count : 1; i--;) {
		struct ts_error *err = ts_folded_push(&folding->folded, call->mark,
						      folding->frame_names[first + i], &call->mark);
		if (err)
			return err;
	}
	folding->folded.stacks.data[call->mark].weight++;
	return NULL;
}

struct ts_error *ts_calls_write_folded(const struct ts_calls *calls, struct ts_stream *out)
{
	struct folding folding = {
		.calls = calls,
		.frame_names = calloc(calls->sites->frames.size + 1, sizeof(*folding.frame_names)),
	};
	struct ts_error *err = folding.frame_names ? name_frames(&folding) : &ts_enomem;
	if (!err && !(err = ts_calls_walk(calls, fold_call, &folding)))
		err = ts_folded_write(&folding.folded, out);
	ts_folded_deinit(&folding.folded);
	free(folding.frame_names);
	return err;
}
