/* Reads the timed calls that `tracesymc record` writes: see common/timed_trace.h. */
#include <inttypes.h>

#include "common/clock.h"
#include "common/digest.h"
#include "common/timed_trace.h"
#include "daemon/trace/timed.h"
#include "daemon/trace/window.h"

enum {
	HEADER_SIZE = sizeof(TS_TIMED_MAGIC TS_TIMED_VERSION) - 1,
	MAX_NUMBERS_SIZE = 32, /* Of an item's three numbers. */
};

struct timed_file {
	struct ts_timed_trace log;
	struct ts_trace *trace;
	uint64_t cut_at; /* The offset from which nothing was read; 0 if the end is there. */
};

struct item_reader {
	struct timed_file *file;
	struct ts_window window;
	uint64_t offset; /* Of the item. */
	uint64_t defined_functions;
	bool has_thread;
	struct ts_timed_record record; /* Keeps the thread and the time. */
};

struct item {
	enum ts_timed_tag tag;
	uint64_t number, first, second;
	struct ts_text bytes;
	uint64_t end;
};

static void reader_deinit(struct item_reader *reader)
{
	ts_window_deinit(&reader->window);
}

static struct ts_error *damage(const struct item_reader *reader, const char *what)
{
	return ts_error_at_offset(TS_ERROR_BAD_TRACE, reader->offset,
				  "the timed trace is damaged: %s; record it again", what);
}

/* `end` stays 0 if the file ends within the item. */
static struct ts_error *take_item(struct item_reader *reader, struct item *item)
{
	static const struct {
		unsigned char numbers;
		bool has_bytes;
	} shapes[] = {
		[TS_TIMED_ENTER] = { 1, false },       [TS_TIMED_EXIT] = { 1, false },
		[TS_TIMED_TAIL_EXIT] = { 1, false },   [TS_TIMED_ENTER_ARGUMENT] = { 2, false },
		[TS_TIMED_CUSTOM_EVENT] = { 1, true }, [TS_TIMED_TYPED_EVENT] = { 2, true },
		[TS_TIMED_THREAD] = { 2, false },      [TS_TIMED_MODULE] = { 0, true },
		[TS_TIMED_FUNCTION] = { 1, false },    [TS_TIMED_END] = { 0, false },
	};
	struct ts_window *window = &reader->window;
	uint64_t left = window->end - reader->offset;
	struct ts_cursor cursor;
	*item = (struct item){ 0 };
	if (!left || !ts_window_at(window, reader->offset,
				   left < MAX_NUMBERS_SIZE ? left : MAX_NUMBERS_SIZE, &cursor))
		return ts_steal(window->error);
	uint64_t head = ts_cursor_uleb128(&cursor);
	item->tag = head & ((1 << TS_TIMED_TAG_BITS) - 1);
	item->number = head >> TS_TIMED_TAG_BITS;
	if (item->tag >= TS_ARRAY_SIZE(shapes))
		return damage(reader, "an item is of no known kind");
	item->first = shapes[item->tag].numbers > 0 ? ts_cursor_uleb128(&cursor) : 0;
	item->second = shapes[item->tag].numbers > 1 ? ts_cursor_uleb128(&cursor) : 0;
	if (cursor.failed)
		return left > MAX_NUMBERS_SIZE ? damage(reader, "a number is too long") : NULL;
	uint64_t end = reader->offset + cursor.position;
	if (shapes[item->tag].has_bytes) {
		if (item->number > TS_MAX_TIMED_PAYLOAD)
			return damage(reader, "an item is longer than 1 MiB");
		if (!ts_window_at(window, end, item->number, &cursor))
			return ts_steal(window->error);
		item->bytes = (struct ts_text){ (const char *)cursor.data, cursor.size };
	}
	item->end = end + item->bytes.size;
	return NULL;
}

static struct ts_error *define_module(const struct item_reader *reader, const struct item *item)
{
	struct ts_trace *trace = reader->file->trace;
	struct ts_cursor cursor = ts_cursor_of(item->bytes);
	struct ts_text hex = ts_cursor_string(&cursor);
	struct ts_text path = ts_cursor_string(&cursor);
	struct ts_id id;
	ts_cleanup_error struct ts_error *bad_id = hex.size ? ts_id_parse(hex, &id) : NULL;
	if (cursor.failed || !path.size || bad_id || (hex.size && ts_id_is_digest(id.text)))
		return damage(reader, "a module has no path, or a wrong build-id");
	uint32_t number, count = trace->modules.size;
	struct ts_error *err = ts_trace_add_module(trace, path, &number);
	if (err || number != count)
		return err ? err : damage(reader, "a module is defined twice");
	struct ts_trace_module *module = &trace->modules.data[number];
	module->has_only_entries = true;
	return !hex.size || (module->build_id = strdup(id.text)) ? NULL : &ts_enomem;
}

static struct ts_error *define_function(const struct item_reader *reader, const struct item *item)
{
	struct ts_timed_trace *log = &reader->file->log;
	if (item->number >= reader->file->trace->modules.size)
		return damage(reader, "a function has no module");
	uint32_t number;
	struct ts_error *err =
		ts_timed_number_function(log, (int32_t)log->functions.size + 1, &number);
	if (!err) {
		log->functions.data[number].module = item->number;
		log->functions.data[number].location = item->first;
	}
	return err;
}

static struct ts_error *yield_record(struct item_reader *reader, const struct item *item,
				     struct ts_timed_walker *walker)
{
	static const enum ts_record_kind kinds[] = {
		[TS_TIMED_ENTER] = TS_RECORD_ENTER,
		[TS_TIMED_EXIT] = TS_RECORD_EXIT,
		[TS_TIMED_TAIL_EXIT] = TS_RECORD_TAIL_EXIT,
		[TS_TIMED_ENTER_ARGUMENT] = TS_RECORD_ENTER_WITH_ARGUMENT,
		[TS_TIMED_CUSTOM_EVENT] = TS_RECORD_CUSTOM_EVENT,
		[TS_TIMED_TYPED_EVENT] = TS_RECORD_TYPED_EVENT,
	};
	bool is_call = item->tag < TS_TIMED_CUSTOM_EVENT;
	if (!reader->has_thread || (is_call && item->number >= reader->defined_functions))
		return damage(reader, "a record has no thread or no function");
	struct ts_timed_record *record = &reader->record;
	record->ticks += item->first;
	record->kind = kinds[item->tag];
	record->function = is_call ? item->number : 0;
	record->event_type = is_call ? 0 : item->second;
	record->payload = item->bytes;
	record->arguments = &item->second;
	record->argument_count = item->tag == TS_TIMED_ENTER_ARGUMENT;
	return ts_timed_yield(walker, record);
}

static struct ts_error *use_item(struct item_reader *reader, const struct item *item,
				 struct ts_timed_walker *walker)
{
	struct ts_timed_trace *log = &reader->file->log;
	switch (item->tag) {
	case TS_TIMED_THREAD:
		reader->has_thread = true;
		reader->record.ticks = item->second;
		return ts_timed_number_thread(log, item->number, item->first,
					      &reader->record.thread);
	case TS_TIMED_MODULE:
		return log->is_checked ? NULL : define_module(reader, item);
	case TS_TIMED_FUNCTION:
		reader->defined_functions++;
		return log->is_checked ? NULL : define_function(reader, item);
	case TS_TIMED_END:
		return item->end == reader->window.end ? NULL
						       : damage(reader, "more follows its end");
	default:
		return yield_record(reader, item, walker);
	}
}

static struct ts_error *read_items(void *state, struct ts_timed_walker *walker)
{
	struct timed_file *file = state;
	ts_cleanup(reader_deinit) struct item_reader reader = {
		.file = file,
		.window = { .fd = file->trace->fd, .end = file->trace->size },
		.offset = HEADER_SIZE,
	};
	struct item item;
	do {
		struct ts_error *err = take_item(&reader, &item);
		if (!err && !item.end)
			file->cut_at = reader.offset;
		if (err || !item.end || (err = use_item(&reader, &item, walker)))
			return err;
		reader.offset = item.end;
	} while (item.tag != TS_TIMED_END);
	return NULL;
}

static bool detect_timed(struct ts_text head)
{
	return ts_text_starts_with(head, TS_TEXT(TS_TIMED_MAGIC));
}

static struct ts_error *check_header(const struct ts_trace *trace)
{
	ts_cleanup(ts_window_deinit) struct ts_window window = { .fd = trace->fd,
								 .end = trace->size };
	struct ts_cursor cursor = { 0 };
	if (!ts_window_at(&window, 0, HEADER_SIZE, &cursor) && window.error)
		return ts_steal(window.error);
	struct ts_text head = { (const char *)cursor.data, cursor.size };
	if (ts_text_equal(head, TS_TEXT(TS_TIMED_MAGIC TS_TIMED_VERSION)))
		return NULL;
	return ts_error_at_offset(
		TS_ERROR_BAD_TRACE, 0, "%s",
		detect_timed(head)
			? "the timed trace is of a later version, or was copied as text; "
			  "upgrade tracesym, or copy it unchanged"
			: "this is no timed trace; give a file from `tracesymc record "
			  "--kind timed` or `--kind xray`");
}

static struct ts_error *open_timed(struct ts_trace *trace)
{
	struct timed_file *file = trace->state = calloc(1, sizeof(*file));
	if (!file)
		return &ts_enomem;
	*file = (struct timed_file){ .trace = trace,
				     .log = { .ticks_per_second = TS_SECOND,
					      .version = 1,
					      .constant_tsc = true,
					      .nonstop_tsc = true,
					      .read = read_items } };
	struct ts_error *err;
	if ((err = check_header(trace)) || (err = ts_timed_open(trace, &file->log)))
		return err;
	if (file->cut_at)
		ts_warn(&trace->warnings,
			"the trace is cut at offset %" PRIu64 "; the records before that are read",
			file->cut_at);
	if (file->log.faults.open_calls)
		ts_warn(&trace->warnings, "calls still open at the end: %" PRIu64,
			file->log.faults.open_calls);
	return NULL;
}

static void close_timed(void *state)
{
	struct timed_file *file = state;
	if (file)
		ts_timed_deinit(&file->log);
	free(file);
}

const struct ts_reader ts_timed_reader = {
	.kind = "timed",
	.title = "timed trace",
	.yields = TS_FORM_TIMED | TS_FORM_STACKS | TS_FORM_CALLS,
	.detect = detect_timed,
	.open = open_timed,
	.read = ts_timed_read_events,
	.close = close_timed,
};
