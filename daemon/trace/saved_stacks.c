#include "daemon/trace/saved_stacks.h"

#include "common/file.h"

enum {
	BLOCK_SIZE = 64 << 10
};

void ts_unwound_stacks_deinit(struct ts_unwound_stacks *stacks)
{
	ts_buffer_deinit(&stacks->bytes);
}

static struct ts_error *nonsense(void)
{
	return ts_error_format(TS_ERROR_INDEXER_FAILED,
			       "the unwinder's output makes no sense; install tracesym again");
}

/* Have @p size more bytes at hand. */
static struct ts_error *fill(struct ts_unwound_stacks *stacks, size_t size)
{
	struct ts_buffer *bytes = &stacks->bytes;
	if (bytes->size - stacks->position >= size)
		return NULL;
	bytes->size -= stacks->position;
	if (bytes->size)
		memmove(bytes->data, bytes->data + stacks->position, bytes->size);
	stacks->position = 0;
	size_t count = size + BLOCK_SIZE;
	if (!ts_buffer_reserve(bytes, count))
		return &ts_enomem;
	struct ts_error *err = ts_read_at(stacks->trace->unwound_fd, bytes->data + bytes->size,
					  count, stacks->offset, "the unwound stacks", &count);
	if (err)
		return err;
	bytes->size += count;
	stacks->offset += count;
	return bytes->size < size ? nonsense() : NULL;
}

static void take(struct ts_unwound_stacks *stacks, void *ret, size_t size)
{
	memcpy(ret, stacks->bytes.data + stacks->position, size);
	stacks->position += size;
}

struct ts_error *ts_unwound_stacks_next(struct ts_unwound_stacks *stacks,
					struct ts_sample_frame_vector *frames,
					struct ts_unwound_stack *ret)
{
	const size_t modules = stacks->trace->modules.size;
	const bool is_dump = ts_trace_yields(stacks->trace, TS_FORM_THREADS);
	struct ts_unwound_frame frame;
	struct ts_error *err = fill(stacks, sizeof(*ret));
	if (err)
		return err;
	take(stacks, ret, sizeof(*ret));
	if (ret->frame_count > TS_MAX_UNWOUND_FRAMES || ret->end >= TS_UNWIND_END_COUNT ||
	    (ret->omitted && ret->frame_count < TS_MAX_UNWOUND_FRAMES) ||
	    (ret->module >= modules && ret->module != TS_NO_MODULE))
		return nonsense();
	if ((err = fill(stacks, ret->frame_count * sizeof(frame))))
		return err;
	if (!ts_sample_frame_vector_reserve(frames, ret->frame_count))
		return &ts_enomem;
	for (uint32_t i = 0; i < ret->frame_count; i++) {
		take(stacks, &frame, sizeof(frame));
		if (frame.module >= modules && !(is_dump && frame.module == TS_NO_MODULE))
			return nonsense();
		frames->data[frames->size++] =
			(struct ts_sample_frame){ frame.location, frame.module,
						  frame.traits & TS_FRAME_RETURN_ADDRESS,
						  frame.traits };
	}
	return NULL;
}
