#include "daemon/report/folded.h"

#include "daemon/report/frames.h"

void ts_folded_deinit(struct ts_folded *folded)
{
	ts_folded_stack_vector_deinit(&folded->stacks);
	ts_pair_set_deinit(&folded->numbers);
	ts_string_set_deinit(&folded->names);
}

struct ts_error *ts_folded_name(struct ts_folded *folded, struct ts_text name, uint32_t *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer safe = { 0 };
	ts_buffer_text(&safe, name);
	for (size_t i = 0; i < safe.size; i++)
		if (safe.data[i] == ';')
			safe.data[i] = ':';
	*ret = ts_string_set_add(&folded->names, ts_buffer_view(&safe));
	return *ret == TS_NOT_FOUND ? &ts_enomem : ts_buffer_check(&safe);
}

struct ts_error *ts_folded_frame_name(struct ts_folded *folded, const struct ts_frame *frame,
				      bool lines, struct ts_buffer *scratch, uint32_t *ret)
{
	scratch->size = 0;
	ts_buffer_text(scratch, ts_or_unknown(frame->function.demangled));
	if (lines) {
		ts_buffer_string(scratch, " (");
		ts_write_place(scratch, frame);
		ts_buffer_char(scratch, ')');
	}
	return scratch->failed ? &ts_enomem : ts_folded_name(folded, ts_buffer_view(scratch), ret);
}

struct ts_error *ts_folded_push(struct ts_folded *folded, uint32_t parent, uint32_t name,
				uint32_t *ret)
{
	*ret = ts_pair_set_add(&folded->numbers, parent, name);
	if (*ret < folded->stacks.size)
		return NULL;
	if (*ret == TS_MAX_FOLDED_STACKS)
		return ts_error_format(
			TS_ERROR_TOO_LARGE,
			"the trace has more than %d distinct stacks; cut or split it",
			TS_MAX_FOLDED_STACKS);
	struct ts_folded_stack stack = { parent, name, 0 };
	if (*ret == TS_NOT_FOUND || !ts_folded_stack_vector_append(&folded->stacks, stack))
		return &ts_enomem;
	return NULL;
}

struct ts_error *ts_folded_write(const struct ts_folded *folded, struct ts_stream *out)
{
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector names = { 0 };
	ts_vector_for_each (stack, &folded->stacks) {
		if (!stack->weight)
			continue;
		for (uint32_t number = stack - folded->stacks.data; number != TS_NOT_FOUND;
		     number = folded->stacks.data[number].parent)
			if (!ts_u32_vector_append(&names, folded->stacks.data[number].name))
				return &ts_enomem;
		while (names.size) {
			ts_buffer_text(&out->buffer,
				       ts_string_set_get(&folded->names, names.data[--names.size]));
			ts_buffer_char(&out->buffer, names.size ? ';' : ' ');
			struct ts_error *err = ts_stream_pump(out);
			if (err)
				return err;
		}
		ts_buffer_decimal(&out->buffer, stack->weight);
		ts_buffer_char(&out->buffer, '\n');
	}
	return ts_stream_pump(out);
}
