/* The YAML form of an XRay log. */
#include "daemon/trace/window.h"
#include "daemon/trace/xray/internal.h"
#include "daemon/trace/xray/yaml_stream.h"

static const char *const booleans[] = { "false", "true", NULL };

struct yaml_record {
	struct ts_timed_record record;
	uint64_t arguments[TS_XRAY_MAX_ARGUMENTS];
	uint32_t pid, tid;
	int32_t id;
	bool has_kind, has_ticks;
};

static void read_header(struct ts_yaml *yaml, struct ts_timed_trace *log)
{
	for (ts_yaml_begin_mapping(yaml); ts_yaml_next_key(yaml);) {
		if (ts_yaml_key_is(yaml, "version"))
			log->version = ts_yaml_number(yaml, UINT16_MAX);
		else if (ts_yaml_key_is(yaml, "type"))
			log->type = ts_yaml_number(yaml, UINT16_MAX);
		else if (ts_yaml_key_is(yaml, "constant-tsc"))
			log->constant_tsc = ts_yaml_choice(yaml, booleans);
		else if (ts_yaml_key_is(yaml, "nonstop-tsc"))
			log->nonstop_tsc = ts_yaml_choice(yaml, booleans);
		else if (ts_yaml_key_is(yaml, "cycle-frequency"))
			log->ticks_per_second = ts_yaml_number(yaml, UINT64_MAX);
		else
			ts_yaml_fail(yaml, "the header has no key '%s'", yaml->key);
	}
}

static void read_arguments(struct ts_yaml *yaml, struct yaml_record *entry)
{
	for (bool is_list = ts_yaml_begin_list(yaml); is_list && ts_yaml_next_item(yaml);) {
		if (entry->record.argument_count == TS_XRAY_MAX_ARGUMENTS)
			ts_yaml_fail(yaml, "a call has more than %d arguments",
				     TS_XRAY_MAX_ARGUMENTS);
		else
			entry->arguments[entry->record.argument_count++] =
				ts_yaml_number(yaml, UINT64_MAX);
	}
}

static void read_member(struct ts_yaml *yaml, struct yaml_record *entry, struct ts_buffer *payload)
{
	struct ts_timed_record *record = &entry->record;
	entry->has_kind |= ts_yaml_key_is(yaml, "kind");
	entry->has_ticks |= ts_yaml_key_is(yaml, "tsc");
	if (ts_yaml_key_is(yaml, "kind"))
		record->kind = ts_yaml_choice(yaml, ts_record_kind_names);
	else if (ts_yaml_key_is(yaml, "tsc"))
		record->ticks = ts_yaml_number(yaml, UINT64_MAX);
	else if (ts_yaml_key_is(yaml, "type"))
		record->event_type = ts_yaml_number(yaml, UINT16_MAX);
	else if (ts_yaml_key_is(yaml, "func-id"))
		entry->id = ts_yaml_int32(yaml);
	else if (ts_yaml_key_is(yaml, "cpu"))
		record->cpu = ts_yaml_number(yaml, UINT16_MAX);
	else if (ts_yaml_key_is(yaml, "thread"))
		entry->tid = ts_yaml_number(yaml, UINT32_MAX);
	else if (ts_yaml_key_is(yaml, "process"))
		entry->pid = ts_yaml_number(yaml, UINT32_MAX);
	else if (ts_yaml_key_is(yaml, "args"))
		read_arguments(yaml, entry);
	else if (ts_yaml_key_is(yaml, "data"))
		ts_yaml_bytes(yaml, payload);
	else if (ts_yaml_key_is(yaml, "function"))
		ts_yaml_text(yaml);
	else
		ts_yaml_fail(yaml, "a record has no key '%s'", yaml->key);
}

static struct ts_error *yield(struct ts_xray_state *state, struct ts_timed_walker *walker,
			      struct yaml_record *entry)
{
	struct ts_timed_record *record = &entry->record;
	record->arguments = entry->arguments;
	if (record->kind != TS_RECORD_TYPED_EVENT)
		record->event_type = 0;
	struct ts_error *err =
		ts_timed_number_thread(&state->log, entry->pid, entry->tid, &record->thread);
	if (!err && record->kind < TS_RECORD_CUSTOM_EVENT)
		err = ts_timed_number_function(&state->log, entry->id, &record->function);
	return err ? err : ts_timed_yield(walker, record);
}

static void read_records(struct ts_yaml *yaml, struct ts_xray_state *state,
			 struct ts_timed_walker *walker)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer payload = { 0 };
	for (bool is_list = ts_yaml_begin_list(yaml); is_list && ts_yaml_next_item(yaml);) {
		struct yaml_record entry = { 0 };
		payload.size = 0;
		for (ts_yaml_begin_mapping(yaml); ts_yaml_next_key(yaml);)
			read_member(yaml, &entry, &payload);
		if (!entry.has_kind || !entry.has_ticks)
			ts_yaml_fail(yaml, "a record lacks its kind or its tsc");
		entry.record.payload = ts_buffer_view(&payload);
		if (!yaml->error && !(yaml->error = ts_buffer_check(&payload)))
			yaml->error = yield(state, walker, &entry);
	}
}

/* Where the last line starts, if it is unfinished and @p line (from 0) is not before it. Else 0. */
static uint64_t find_cut(const struct ts_xray_state *state, uint64_t line)
{
	ts_cleanup(ts_window_deinit) struct ts_window window = { .fd = state->fd,
								 .end = state->size };
	uint64_t line_count = 0, line_start = 0;
	unsigned char last = '\n';
	struct ts_cursor byte;
	for (uint64_t offset = 0; line_count <= line && ts_window_at(&window, offset, 1, &byte);) {
		offset++;
		if ((last = byte.data[0]) == '\n') {
			line_count++;
			line_start = offset;
		}
	}
	return window.error || last == '\n' || last == '}' ? 0 : line_start;
}

struct ts_error *ts_xray_read_yaml(void *context, struct ts_timed_walker *walker)
{
	struct ts_xray_state *state = context;
	struct ts_yaml yaml;
	ts_yaml_init(&yaml, state->fd, "an XRay log");
	for (ts_yaml_begin_mapping(&yaml); ts_yaml_next_key(&yaml);) {
		if (ts_yaml_key_is(&yaml, "header"))
			read_header(&yaml, &state->log);
		else if (ts_yaml_key_is(&yaml, "records"))
			read_records(&yaml, state, walker);
		else
			ts_yaml_fail(&yaml, "'%s' is neither header nor records", yaml.key);
	}
	struct ts_error *err = ts_yaml_finish(&yaml);
	if (!yaml.is_malformed || !state->log.record_count ||
	    !(state->faults.cut_at = find_cut(state, yaml.line)))
		return err;
	ts_error_destroy(err);
	return NULL;
}
