/* Replays the buffers of an FDR log, whose records hold differences of time. */
#include "daemon/trace/xray/fdr.h"

enum {
	MAX_PAYLOAD_SIZE = 16 << 20,
	FIRST_VERSION_WITH_EVENT_CPU = 4,
	FIRST_VERSION_WITH_EVENT_DELTA = 5
};

struct replay {
	struct ts_xray_state *state;
	struct ts_timed_walker *walker;
	struct ts_window window;
	struct ts_error *error;

	uint64_t offset, ticks;
	uint32_t thread;
	uint16_t cpu;
	/* The runtime leaves a typed event's record out of its buffer's length, so the buffer's
	 * last records never reach the file. */
	bool has_typed_event;
};

/* Each of these says whether it took a whole and valid record. */

static bool replay_function(struct replay *replay, struct ts_cursor *fields)
{
	uint32_t word = ts_cursor_u32(fields);
	uint64_t arguments[TS_XRAY_MAX_ARGUMENTS];
	struct ts_timed_record record = { .ticks = replay->ticks += ts_cursor_u32(fields),
					  .kind = word >> 1 & 7,
					  .thread = replay->thread,
					  .cpu = replay->cpu,
					  .arguments = arguments };
	if (record.kind > TS_RECORD_ENTER_WITH_ARGUMENT)
		return false;
	replay->offset += TS_FDR_FUNCTION_SIZE;
	bool is_entry =
		record.kind == TS_RECORD_ENTER || record.kind == TS_RECORD_ENTER_WITH_ARGUMENT;
	for (; is_entry && record.argument_count < TS_XRAY_MAX_ARGUMENTS &&
	       ts_fdr_metadata_at(&replay->window, replay->offset, TS_FDR_ARGUMENT, fields);
	     replay->offset += TS_FDR_METADATA_SIZE) {
		record.kind = TS_RECORD_ENTER_WITH_ARGUMENT;
		arguments[record.argument_count++] = ts_cursor_u64(fields);
	}
	if (!(replay->error = ts_timed_number_function(&replay->state->log, (int32_t)(word >> 4),
						       &record.function)))
		replay->error = ts_timed_yield(replay->walker, &record);
	return true;
}

static bool replay_event(struct replay *replay, enum ts_record_kind kind, struct ts_cursor *fields)
{
	uint16_t version = replay->state->log.version;
	struct ts_timed_record record = { .kind = kind,
					  .thread = replay->thread,
					  .cpu = replay->cpu };
	uint32_t size = ts_cursor_u32(fields);
	if (kind == TS_RECORD_TYPED_EVENT || version >= FIRST_VERSION_WITH_EVENT_DELTA) {
		record.ticks = replay->ticks += (int32_t)ts_cursor_u32(fields);
	} else {
		record.ticks = ts_cursor_u64(fields);
		if (version >= FIRST_VERSION_WITH_EVENT_CPU)
			record.cpu = ts_cursor_u16(fields);
	}
	if (kind == TS_RECORD_TYPED_EVENT) {
		record.event_type = ts_cursor_u16(fields);
		replay->has_typed_event = true;
	}
	if (size > MAX_PAYLOAD_SIZE ||
	    !ts_window_at(&replay->window, replay->offset + TS_FDR_METADATA_SIZE, size, fields))
		return false;
	record.payload = (struct ts_text){ (const char *)fields->data, size };
	replay->offset += TS_FDR_METADATA_SIZE + size;
	replay->error = ts_timed_yield(replay->walker, &record);
	return true;
}

static bool replay_metadata(struct replay *replay)
{
	struct ts_cursor fields;
	if (!ts_window_at(&replay->window, replay->offset, TS_FDR_METADATA_SIZE, &fields))
		return false;
	switch (ts_cursor_u8(&fields)) {
	case TS_FDR_CUSTOM_EVENT:
		return replay_event(replay, TS_RECORD_CUSTOM_EVENT, &fields);
	case TS_FDR_TYPED_EVENT:
		return replay_event(replay, TS_RECORD_TYPED_EVENT, &fields);
	case TS_FDR_NEW_CPU:
		replay->cpu = ts_cursor_u16(&fields);
		replay->ticks = ts_cursor_u64(&fields);
		break;
	case TS_FDR_TSC_WRAP:
		replay->ticks = ts_cursor_u64(&fields);
		break;
	case TS_FDR_ARGUMENT:
		replay->state->faults.stray_arguments++;
		break;
	default:
		return false;
	}
	replay->offset += TS_FDR_METADATA_SIZE;
	return true;
}

static void replay_block(struct replay *replay, const struct ts_fdr_block *block)
{
	struct ts_xray_faults *faults = &replay->state->faults;
	replay->offset = block->start;
	replay->window.end = block->end;
	replay->ticks = block->ticks;
	replay->cpu = block->cpu;
	replay->has_typed_event = false;
	replay->error = ts_timed_number_thread(&replay->state->log, block->pid, block->tid,
					       &replay->thread);
	for (struct ts_cursor fields;
	     !replay->error &&
	     ts_window_at(&replay->window, replay->offset, TS_FDR_FUNCTION_SIZE, &fields);)
		if (!(fields.data[0] & 1 ? replay_metadata(replay)
					 : replay_function(replay, &fields)))
			break;
	if (block->is_cut)
		faults->cut_at = replay->offset;
	else if (replay->offset < block->end || replay->has_typed_event)
		faults->short_buffers++;
}

struct ts_error *ts_xray_read_fdr(void *context, struct ts_timed_walker *walker)
{
	struct ts_xray_state *state = context;
	struct replay replay = { .state = state,
				 .walker = walker,
				 .window = { .fd = state->fd, .big_endian = state->big_endian } };
	for (size_t i = 0; i < state->blocks.size && !replay.error; i++) {
		replay_block(&replay, &state->blocks.data[i]);
		if (!replay.error)
			replay.error = ts_steal(replay.window.error);
	}
	ts_window_deinit(&replay.window);
	return replay.error;
}
