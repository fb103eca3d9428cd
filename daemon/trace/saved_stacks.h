/** @file
 * For traces that hold registers and stack bytes in place of frames. Their reader hands each saved
 * stack to a sink, a job has those unwound once the binaries are bound, and from then on the reader
 * finds the frames in the trace's `unwound_fd`, in the same order. */
#ifndef TS_SAVED_STACKS_H
#define TS_SAVED_STACKS_H

#include "daemon/index/unwinding.h"
#include "daemon/trace/samples.h"

TS_DEFINE_VECTOR(ts_unwind_mapping_vector, struct ts_unwind_mapping)

struct ts_stack_sink {
	struct ts_error *(*consume)(void *context, const struct ts_unwind_request *request,
				    const struct ts_unwind_mapping *mappings, const void *stack);
	/** Append to the trace's `remainder_fd`, where a reader may keep what it will need beside
	 * the frames. That spares it reading all the stack bytes again. */
	struct ts_error *(*keep)(void *context, struct ts_text bytes);
	void *context;
};

/** Set `trace`, and zero the rest. */
struct ts_unwound_stacks {
	const struct ts_trace *trace;
	struct ts_buffer bytes;
	size_t position;
	uint64_t offset;
};

void ts_unwound_stacks_deinit(struct ts_unwound_stacks *stacks);

/** Append the frames of the next stack. They come from a process that read foreign input, and are
 * checked. */
ts_must_check struct ts_error *ts_unwound_stacks_next(struct ts_unwound_stacks *stacks,
						      struct ts_sample_frame_vector *frames,
						      struct ts_unwound_stack *ret);

#endif
