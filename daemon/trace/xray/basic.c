/* Basic mode: records of 32 bytes, each thread's in chunks of its own. The child of a
 * fork inherits the chunk that its parent has not written yet, and writes it too. */
#include "daemon/trace/window.h"
#include "daemon/trace/xray/internal.h"

enum {
	RECORD_SIZE = 32,
	FUNCTION_RECORD = 0,
	ARGUMENT_RECORD = 1,
	FIRST_VERSION_WITH_PID = 3,
	SEARCH_STEP = 128 * RECORD_SIZE,
	/* How many times the size of the log may be searched for the originals of repeats. */
	SEARCH_EFFORT = 16,
};

struct basic_record {
	uint16_t type;
	uint8_t cpu, kind;
	int32_t id;
	uint32_t tid, pid;
	uint64_t value; /* The ticks, or the argument. */
};

/* What tells a thread's repeats from its new records. */
struct history {
	struct basic_record last;
	uint64_t
		repeat_ticks; /* Where the last repeat began, since a parent may fork many times. */
};
TS_DEFINE_VECTOR(history_vector, struct history)

struct basic_reader {
	struct ts_xray_state *state;
	struct ts_window window;
	uint64_t offset;
	struct history_vector histories; /* By thread. */
	uint64_t searched;
};

__attribute__((always_inline)) static inline bool peek(struct basic_reader *reader,
						       struct basic_record *ret)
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

static size_t take_arguments(struct basic_reader *reader, const struct basic_record *owner,
			     uint64_t *arguments)
{
	size_t count = 0;
	for (struct basic_record next = { 0 };
	     count < TS_XRAY_MAX_ARGUMENTS && peek(reader, &next) && next.type == ARGUMENT_RECORD &&
	     next.id == owner->id && next.tid == owner->tid && next.pid == owner->pid;
	     reader->offset += RECORD_SIZE)
		arguments[count++] = next.value;
	return count;
}

/* Zeros are what a file system leaves where a crash kept the records from being written. */
static bool is_record(const struct basic_record *fields)
{
	if (fields->type == FUNCTION_RECORD)
		return fields->kind <= TS_RECORD_ENTER_WITH_ARGUMENT &&
		       (fields->id || fields->tid || fields->value);
	return fields->type == ARGUMENT_RECORD;
}

static bool is_same_thread(const struct basic_record *a, const struct basic_record *b)
{
	return a->tid == b->tid && a->pid == b->pid;
}

static bool is_same_record(const struct basic_record *a, const struct basic_record *b)
{
	return a->value == b->value && a->id == b->id && a->kind == b->kind && a->cpu == b->cpu &&
	       is_same_thread(a, b);
}

/* Search back from @p end until the thread's records are older than @p wanted. */
static bool stands_before(struct basic_reader *reader, uint64_t end,
			  const struct basic_record *wanted)
{
	struct basic_reader back = { .state = reader->state,
				     .window = { .fd = reader->window.fd,
						 .big_endian = reader->window.big_endian } };
	bool found = false, is_past = false;
	while (!found && !is_past && end > TS_XRAY_HEADER_SIZE &&
	       reader->searched / SEARCH_EFFORT < reader->state->size) {
		back.window.end = end;
		end = end > TS_XRAY_HEADER_SIZE + SEARCH_STEP ? end - SEARCH_STEP
							      : TS_XRAY_HEADER_SIZE;
		reader->searched += back.window.end - end;
		struct basic_record old = { 0 };
		for (back.offset = end; !found && peek(&back, &old); back.offset += RECORD_SIZE) {
			if (old.type != FUNCTION_RECORD || !is_same_thread(&old, wanted))
				continue;
			found = is_same_record(&old, wanted);
			is_past |= old.value < wanted->value;
		}
	}
	if (!reader->window.error)
		reader->window.error = ts_steal(back.window.error);
	ts_window_deinit(&back.window);
	return found;
}

/* For the record just read, which is no later than its thread's last. That also happens where the
 * clock is coarse, or differs between processors. */
static bool starts_repeat(struct basic_reader *reader, struct history *history,
			  const struct basic_record *fields, bool follows_other_process)
{
	struct basic_record next = { 0 };
	if (fields->value == history->last.value)
		return is_same_record(fields, &history->last) &&
		       (follows_other_process || (peek(reader, &next) && next.pid != fields->pid));
	if ((!history->repeat_ticks || fields->value != history->repeat_ticks) &&
	    !stands_before(reader, reader->offset - RECORD_SIZE, fields))
		return false;
	history->repeat_ticks = fields->value;
	return true;
}

static struct ts_error *find_thread(struct basic_reader *reader, const struct basic_record *fields,
				    uint32_t *ret)
{
	struct ts_error *err =
		ts_timed_number_thread(&reader->state->log, fields->pid, fields->tid, ret);
	while (!err && reader->histories.size <= *ret)
		if (!history_vector_append(&reader->histories, (struct history){ 0 }))
			return &ts_enomem;
	return err;
}

static struct ts_error *read_records(struct basic_reader *reader, struct ts_timed_walker *walker)
{
	struct ts_xray_state *state = reader->state;
	uint64_t arguments[TS_XRAY_MAX_ARGUMENTS];
	struct ts_timed_record record = { .thread = TS_NOT_FOUND, .arguments = arguments };
	struct ts_timed_thread thread = { 0 };
	bool in_repeat = false;
	struct ts_error *err = NULL;
	for (struct basic_record fields = { 0 }; !err && peek(reader, &fields);) {
		if (!is_record(&fields)) {
			state->faults.cut_reason = "what follows is no record";
			break;
		}
		reader->offset += RECORD_SIZE;
		if (fields.type == ARGUMENT_RECORD) {
			state->faults.stray_arguments++;
			continue;
		}
		bool follows_other_process = fields.pid != thread.pid;
		if (record.thread == TS_NOT_FOUND || fields.tid != thread.tid ||
		    follows_other_process) {
			thread = (struct ts_timed_thread){ fields.pid, fields.tid };
			in_repeat = false;
			if ((err = find_thread(reader, &fields, &record.thread)))
				break;
		}
		struct history *history = &reader->histories.data[record.thread];
		record.is_repeat = fields.value <= history->last.value &&
				   (in_repeat ||
				    starts_repeat(reader, history, &fields, follows_other_process));
		in_repeat = record.is_repeat && !is_same_record(&fields, &history->last);
		if (!record.is_repeat)
			history->last = fields;
		record.ticks = fields.value;
		record.kind = fields.kind;
		record.cpu = fields.cpu;
		record.argument_count = fields.kind == TS_RECORD_ENTER_WITH_ARGUMENT
						? take_arguments(reader, &fields, arguments)
						: 0;
		if (!(err = ts_timed_number_function(&state->log, fields.id, &record.function)))
			err = ts_timed_yield(walker, &record);
	}
	return err;
}

struct ts_error *ts_xray_read_basic(void *context, struct ts_timed_walker *walker)
{
	struct ts_xray_state *state = context;
	struct basic_reader reader = {
		.state = state,
		.window = { .fd = state->fd, .big_endian = state->big_endian, .end = state->size },
		.offset = TS_XRAY_HEADER_SIZE
	};
	struct ts_error *err = read_records(&reader, walker);
	if (!err)
		err = ts_steal(reader.window.error);
	if (reader.offset < state->size)
		state->faults.cut_at = reader.offset;
	ts_window_deinit(&reader.window);
	history_vector_deinit(&reader.histories);
	return err;
}
