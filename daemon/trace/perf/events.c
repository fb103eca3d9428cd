#include "daemon/trace/perf/events.h"

#include <linux/perf_event.h>
#include <stddef.h>

#include "daemon/trace/perf/values.h"

enum {
	WORD = sizeof(uint64_t),
	MAX_IDS = 1 << 22,
	MAX_NAME_SIZE = 200,
	UPDATE_OF_NAME = 2,
	BRANCH_WORDS = 3,
	LIST_OFFSET = 16, /* Of the fields of the file's header that describe the list of events. */

	/* The bit-fields that follow `read_format`. */
	FLAGS_OFFSET = offsetof(struct perf_event_attr, read_format) + WORD,
	FLAG_FREQUENCY = 10,
	FLAG_SAMPLE_ID_ALL = 18,
	FLAG_NO_USER_CHAIN = 22,

	/* Newer than the oldest headers that this builds with. */
	FORMAT_LOST = 1 << 4,
	BRANCH_HW_INDEX = 1 << 17,
	BRANCH_COUNTERS = 1 << 19,
};

void ts_perf_events_deinit(struct ts_perf_events *events)
{
	ts_vector_for_each (event, &events->all)
		free(event->name);
	ts_perf_event_vector_deinit(&events->all);
	ts_pair_set_deinit(&events->ids);
	ts_u32_vector_deinit(&events->event_of_id);
}

/* 0 for a field that an older perf did not have. */
static uint64_t field_at(struct ts_cursor cursor, size_t offset, size_t size)
{
	ts_cursor_seek(&cursor, offset);
	return ts_cursor_uint(&cursor, size);
}

#define FIELD(cursor, name)                                                                        \
	field_at(cursor, offsetof(struct perf_event_attr, name),                                   \
		 sizeof(((struct perf_event_attr *)NULL)->name))

static bool has_flag(struct ts_cursor attribute, unsigned bit)
{
	return field_at(attribute, FLAGS_OFFSET, WORD) >> (attribute.big_endian ? 63 - bit : bit) &
	       1;
}

/* For a recording that has lost its features. */
static const char *standard_name(uint64_t type, uint64_t config)
{
	static const char *const hardware[] = { "cycles",	"instructions", "cache-references",
						"cache-misses", "branches",	"branch-misses" };
	static const char *const software[] = { "cpu-clock",	  "task-clock",
						"page-faults",	  "context-switches",
						"cpu-migrations", "minor-faults",
						"major-faults" };
	if (type == PERF_TYPE_HARDWARE && (uint32_t)config < TS_ARRAY_SIZE(hardware))
		return hardware[(uint32_t)config];
	return type == PERF_TYPE_SOFTWARE && config < TS_ARRAY_SIZE(software) ? software[config]
									      : "event";
}

static struct ts_error *rename_event(struct ts_perf_event *event, struct ts_text name)
{
	if (!name.size)
		return NULL;
	char *copy = strndup(name.data, name.size < MAX_NAME_SIZE ? name.size : MAX_NAME_SIZE);
	if (!copy)
		return &ts_enomem;
	free(event->name);
	event->name = copy;
	return NULL;
}

static struct ts_error *add_event(struct ts_perf_events *events, struct ts_cursor attribute,
				  struct ts_cursor ids)
{
	if (events->all.size == TS_MAX_PERF_EVENTS || events->ids.size + ids.size / WORD > MAX_IDS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the recording has more than %d events, or %d counters; "
				       "record fewer",
				       TS_MAX_PERF_EVENTS, MAX_IDS);
	uint64_t type = FIELD(attribute, type), config = FIELD(attribute, config);
	struct ts_perf_event event = {
		.sample_type = FIELD(attribute, sample_type),
		.read_format = FIELD(attribute, read_format),
		.branch_sample_type = FIELD(attribute, branch_sample_type),
		.register_mask = FIELD(attribute, sample_regs_user),
		.period = has_flag(attribute, FLAG_FREQUENCY) ? 1 : FIELD(attribute, sample_period),
		.max_stack = FIELD(attribute, sample_max_stack),
		.is_clock = type == PERF_TYPE_SOFTWARE && config <= PERF_COUNT_SW_TASK_CLOCK,
		.has_trailer = has_flag(attribute, FLAG_SAMPLE_ID_ALL),
		.omits_user_chain = has_flag(attribute, FLAG_NO_USER_CHAIN),
	};
	if (!ts_perf_event_vector_append(&events->all, event))
		return &ts_enomem;
	while (ts_cursor_left(&ids) >= WORD) {
		uint32_t number = ts_pair_set_add(&events->ids, 0, ts_cursor_u64(&ids));
		if (number == TS_NOT_FOUND ||
		    (number == events->event_of_id.size &&
		     !ts_u32_vector_append(&events->event_of_id, events->all.size - 1)))
			return &ts_enomem;
	}
	return rename_event(ts_vector_last(&events->all), ts_text_of(standard_name(type, config)));
}

static struct ts_cursor take_cursor(struct ts_cursor *cursor, uint64_t count, size_t size)
{
	const unsigned char *data =
		ts_cursor_take(cursor, count <= UINT32_MAX ? count * size : UINT64_MAX);
	return (struct ts_cursor){ data, data ? count * size : 0,
				   .big_endian = cursor->big_endian };
}

struct ts_error *ts_perf_events_load(struct ts_perf_events *events, const struct ts_perf_file *file)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer table_bytes = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer id_bytes = { 0 };
	struct ts_cursor table, ids = { 0 };
	struct ts_error *err = ts_perf_file_read(file, file->attributes, &table_bytes, &table);
	while (!err && ts_cursor_left(&table) && !ids.failed) {
		struct ts_cursor attribute = take_cursor(
			&table, file->attribute_size - sizeof(struct ts_perf_extent), 1);
		struct ts_perf_extent extent = { .offset = ts_cursor_u64(&table) };
		extent.size = ts_cursor_u64(&table);
		if (!(err = ts_perf_file_read(file, extent, &id_bytes, &ids)))
			err = add_event(events, attribute, ids);
	}
	if (err || (!table.failed && !ids.failed))
		return err;
	return ts_error_at_offset(TS_ERROR_BAD_TRACE, file->whole.offset + LIST_OFFSET,
				  "the list of events is damaged, so no sample can be read; copy "
				  "or record the file again");
}

/* What perf makes up itself has the id 0, and the first event's layout. */
static uint32_t event_of(const struct ts_perf_events *events, uint64_t id)
{
	uint32_t number = ts_pair_set_find(&events->ids, 0, id);
	if (number != TS_NOT_FOUND)
		return events->event_of_id.data[number];
	return id || !events->all.size ? TS_NOT_FOUND : 0;
}

struct ts_error *ts_perf_events_update(struct ts_perf_events *events, struct ts_perf_record *record)
{
	struct ts_cursor *body = &record->body;
	if (record->type == TS_PERF_ATTR) {
		struct ts_cursor attribute = take_cursor(body, FIELD(*body, size), 1);
		return add_event(events, attribute, take_cursor(body, ts_cursor_left(body), 1));
	}
	if (ts_cursor_u64(body) != UPDATE_OF_NAME)
		return NULL;
	uint32_t event = event_of(events, ts_cursor_u64(body));
	return event == TS_NOT_FOUND
		       ? NULL
		       : rename_event(&events->all.data[event], ts_cursor_string(body));
}

struct ts_text ts_perf_take_string(struct ts_cursor *cursor)
{
	struct ts_cursor string = take_cursor(cursor, ts_cursor_u32(cursor), 1);
	return ts_cursor_string(&string);
}

struct ts_error *ts_perf_events_name(struct ts_perf_events *events, struct ts_cursor feature)
{
	uint32_t count = ts_cursor_u32(&feature), attribute_size = ts_cursor_u32(&feature);
	struct ts_error *err = NULL;
	for (uint32_t i = 0; i < count && !feature.failed && !err; i++) {
		ts_cursor_take(&feature, attribute_size);
		uint32_t id_count = ts_cursor_u32(&feature);
		struct ts_text name = ts_perf_take_string(&feature);
		struct ts_cursor ids = take_cursor(&feature, id_count, WORD);
		uint32_t event = id_count ? event_of(events, ts_cursor_u64(&ids)) : i;
		if (!feature.failed && event < events->all.size)
			err = rename_event(&events->all.data[event], name);
	}
	return err;
}

bool ts_perf_events_have_times(const struct ts_perf_events *events)
{
	ts_vector_for_each (event, &events->all)
		if (!event->has_trailer || !(event->sample_type & PERF_SAMPLE_TIME))
			return false;
	return true;
}

static size_t bytes_of(uint64_t fields)
{
	return (size_t)__builtin_popcountll(fields) * WORD;
}

uint64_t ts_perf_record_time(const struct ts_perf_events *events,
			     const struct ts_perf_record *record)
{
	const struct ts_perf_event *event = events->all.data;
	const struct ts_cursor *body = &record->body;
	if (!events->all.size)
		return 0;
	/* Without the identifier, all events have one layout. */
	if (event->sample_type & PERF_SAMPLE_IDENTIFIER) {
		uint32_t number = event_of(events, field_at(*body, body->size - WORD, WORD));
		event += number == TS_NOT_FOUND ? 0 : number;
	}
	size_t from_end = bytes_of(event->sample_type &
				   (PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
				    PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER));
	return event->has_trailer && (event->sample_type & PERF_SAMPLE_TIME)
		       ? field_at(*body, body->size - from_end, WORD)
		       : 0;
}

static uint32_t event_of_sample(const struct ts_perf_events *events, struct ts_cursor body)
{
	if (events->all.size < 2)
		return events->all.size ? 0 : TS_NOT_FOUND;
	uint64_t type = events->all.data->sample_type;
	if (type & PERF_SAMPLE_IDENTIFIER)
		return event_of(events, ts_cursor_u64(&body));
	size_t offset = bytes_of(
		type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
	return type & PERF_SAMPLE_ID ? event_of(events, field_at(body, offset, WORD)) : 0;
}

static void skip_counters(struct ts_cursor *body, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? ts_cursor_u64(body) : 1;
	ts_cursor_take(body, bytes_of(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
						PERF_FORMAT_TOTAL_TIME_RUNNING)));
	take_cursor(body, count, WORD + bytes_of(format & (PERF_FORMAT_ID | FORMAT_LOST)));
}

static void skip_branches(struct ts_cursor *body, uint64_t type)
{
	uint64_t count = ts_cursor_u64(body);
	ts_cursor_take(body, bytes_of(type & BRANCH_HW_INDEX));
	take_cursor(body, count, ((size_t)BRANCH_WORDS * WORD) + bytes_of(type & BRANCH_COUNTERS));
}

static void take_user_state(struct ts_cursor *body, const struct ts_perf_event *event,
			    struct ts_perf_sample *sample)
{
	uint64_t abi = event->sample_type & PERF_SAMPLE_REGS_USER ? ts_cursor_u64(body) : 0;
	struct ts_cursor registers = take_cursor(body, abi ? bytes_of(event->register_mask) : 0, 1);
	if (abi == PERF_SAMPLE_REGS_ABI_64 && (event->sample_type & PERF_SAMPLE_STACK_USER))
		sample->registers = registers;
	if (!(event->sample_type & PERF_SAMPLE_STACK_USER))
		return;
	sample->stack_position = body->position;
	uint64_t size = ts_cursor_u64(body);
	sample->stack = take_cursor(body, size, 1);
	uint64_t valid = size ? ts_cursor_u64(body) : 0;
	if (valid > sample->stack.size)
		ts_cursor_fail(body);
	else
		sample->stack.size = valid;
}

bool ts_perf_sample_parse(const struct ts_perf_events *events, const struct ts_perf_record *record,
			  struct ts_perf_sample *ret)
{
	struct ts_cursor body = record->body;
	*ret = (struct ts_perf_sample){ .event = event_of_sample(events, body),
					.mode = record->misc & TS_PERF_MODE_MASK };
	if (ret->event == TS_NOT_FOUND)
		return false;
	const struct ts_perf_event *event = &events->all.data[ret->event];
	uint64_t type = event->sample_type;
	ts_cursor_take(&body, bytes_of(type & PERF_SAMPLE_IDENTIFIER));
	if (type & PERF_SAMPLE_IP)
		ret->address = ts_cursor_u64(&body);
	if (type & PERF_SAMPLE_TID) {
		ret->pid = ts_cursor_u32(&body);
		ret->tid = ts_cursor_u32(&body);
	}
	if (type & PERF_SAMPLE_TIME)
		ret->time = ts_cursor_u64(&body);
	ts_cursor_take(&body, bytes_of(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
					       PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)));
	ret->period = type & PERF_SAMPLE_PERIOD ? ts_cursor_u64(&body) : event->period;
	if (type & PERF_SAMPLE_READ)
		skip_counters(&body, event->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		ret->chain = take_cursor(&body, ts_cursor_u64(&body), WORD);
	if (type & PERF_SAMPLE_RAW)
		ts_cursor_take(&body, ts_cursor_u32(&body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&body, event->branch_sample_type);
	take_user_state(&body, event, ret);
	if (!record->is_inflated)
		ret->stack_offset = record->offset + sizeof(struct perf_event_header) +
				    ret->stack_position + WORD;
	return !body.failed;
}
