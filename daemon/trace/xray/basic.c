/* Basic mode: records of 32 bytes, each thread's in chunks of its own. */
#include "daemon/trace/xray/internal.h"
#include "daemon/trace/xray/window.h"

enum {
	RECORD_SIZE = 32,
	FUNCTION_RECORD = 0,
	ARGUMENT_RECORD = 1,
	FIRST_VERSION_WITH_PID = 3
};

struct fields {
	uint16_t type;
	uint8_t cpu, kind;
	int32_t id;
	uint32_t tid, pid;
	uint64_t value; /* The ticks, or the argument. */
};

struct reader {
	struct ts_xray_state *state;
	struct ts_window window;
	uint64_t offset;
};

__attribute__((always_inline)) static inline bool peek(struct reader *reader, struct fields *ret)
{
	struct ts_cursor cursor;
	if (!ts_window_at(&reader->window, reader->offset, RECORD_SIZE, &cursor))
		return false;
	ret->type = ts_cursor_u16(&cursor);
	ret->cpu = ts_cursor_u8(&cursor);
	ret->kind = ts_cursor_u8(&cursor);
	ret->id = (int32_t)ts_cursor_u32(&cursor);
	if (ret->type == FUNCTION_RECORD)
		ret->value = ts_cursor_u64(&cursor);
	ret->tid = ts_cursor_u32(&cursor);
	ret->pid = ts_cursor_u32(&cursor);
	if (ret->type != FUNCTION_RECORD)
		ret->value = ts_cursor_u64(&cursor);
	if (reader->state->log.version < FIRST_VERSION_WITH_PID)
		ret->pid = 0;
	return true;
}

static size_t take_arguments(struct reader *reader, const struct fields *owner, uint64_t *arguments)
{
	size_t count = 0;
	for (struct fields next = { 0 };
	     count < TS_XRAY_MAX_ARGUMENTS && peek(reader, &next) && next.type == ARGUMENT_RECORD &&
	     next.id == owner->id && next.tid == owner->tid && next.pid == owner->pid;
	     reader->offset += RECORD_SIZE)
		arguments[count++] = next.value;
	return count;
}

/* Zeros are what a file system leaves where a crash kept the records from being written. */
static bool is_record(const struct fields *fields)
{
	if (fields->type == FUNCTION_RECORD)
		return fields->kind <= TS_XRAY_ENTER_WITH_ARGUMENT &&
		       (fields->id || fields->tid || fields->value);
	return fields->type == ARGUMENT_RECORD;
}

static struct ts_error *read_records(struct reader *reader, struct ts_xray_walker *walker)
{
	struct ts_xray_state *state = reader->state;
	uint64_t arguments[TS_XRAY_MAX_ARGUMENTS];
	struct ts_xray_record record = { .thread = TS_NOT_FOUND, .arguments = arguments };
	struct ts_xray_thread thread = { 0 };
	struct ts_error *err = NULL;
	for (struct fields fields = { 0 }; !err && peek(reader, &fields);) {
		if (!is_record(&fields)) {
			state->faults.cut_reason = "what follows is no record";
			break;
		}
		reader->offset += RECORD_SIZE;
		if (fields.type == ARGUMENT_RECORD) {
			state->faults.stray_arguments++;
			continue;
		}
		if (record.thread == TS_NOT_FOUND || fields.tid != thread.tid ||
		    fields.pid != thread.pid) {
			thread = (struct ts_xray_thread){ fields.pid, fields.tid };
			err = ts_xray_number_thread(state, fields.pid, fields.tid, &record.thread);
		}
		record.ticks = fields.value;
		record.kind = fields.kind;
		record.cpu = fields.cpu;
		record.argument_count = fields.kind == TS_XRAY_ENTER_WITH_ARGUMENT
						? take_arguments(reader, &fields, arguments)
						: 0;
		if (!err && !(err = ts_xray_number_function(state, fields.id, &record.function)))
			err = ts_xray_yield(walker, &record);
	}
	return err;
}

struct ts_error *ts_xray_read_basic(struct ts_xray_state *state, struct ts_xray_walker *walker)
{
	struct reader reader = {
		state,
		{ .fd = state->fd, .big_endian = state->big_endian, .end = state->size },
		TS_XRAY_HEADER_SIZE
	};
	struct ts_error *err = read_records(&reader, walker);
	if (!err)
		err = ts_steal(reader.window.error);
	if (reader.offset < state->size)
		state->faults.cut_at = reader.offset;
	ts_window_deinit(&reader.window);
	return err;
}
