#include "daemon/report/log/excerpt.h"

#include "common/scan.h"
#include "daemon/report/frames.h"
#include "daemon/report/log/backtraces.h"

enum {
	MAX_LINE_SIZE = 16 << 10,
	MAX_ENTRIES = 100000 /* One line may hold any number. */
};

struct excerpt {
	struct ts_json *json;
	struct ts_stream *out;
	uint64_t first, end;

	uint64_t stacks, frames, named_frames, entries;
	/* The lines at which these stacks begin; 0 if there is none. */
	uint64_t crash, last_stack, previous_stack, next_stack;
	uint64_t crash_report;

	uint64_t line_count; /* That have ended. */
	struct ts_buffer line;
	bool is_in_line;
};

static struct ts_error *survey_entry(void *context, const struct ts_log_entry *entry)
{
	struct excerpt *excerpt = context;
	excerpt->frames++;
	excerpt->named_frames += entry->answer.count || !entry->answer.reason;
	if (!entry->begins_backtrace)
		return NULL;
	excerpt->stacks++;
	excerpt->last_stack = entry->text_line;
	if (entry->title->role == TS_ROLE_CRASH &&
	    (!excerpt->crash || entry->title->report != excerpt->crash_report)) {
		excerpt->crash = entry->text_line;
		excerpt->crash_report = entry->title->report;
	}
	return NULL;
}

static struct ts_error *list_entry(void *context, const struct ts_log_entry *entry)
{
	struct excerpt *excerpt = context;
	struct ts_json *json = excerpt->json;
	if (entry->begins_backtrace && entry->text_line < excerpt->first)
		excerpt->previous_stack = entry->text_line;
	if (entry->begins_backtrace && entry->text_line >= excerpt->end && !excerpt->next_stack)
		excerpt->next_stack = entry->text_line;
	if (entry->text_line + entry->text_lines <= excerpt->first ||
	    entry->text_line >= excerpt->end || ++excerpt->entries > MAX_ENTRIES)
		return NULL;
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "text_line", entry->text_line);
	ts_json_number(json, "text_lines", entry->text_lines);
	ts_json_bool(json, "begins_stack", entry->begins_backtrace);
	ts_write_frames_json(json, entry->answer.frames, entry->answer.count, entry->answer.reason);
	ts_json_end_object(json);
	return ts_stream_pump(excerpt->out);
}

static bool is_at_wanted_line(const struct excerpt *excerpt)
{
	return excerpt->line_count + 1 >= excerpt->first && excerpt->line_count + 1 < excerpt->end;
}

static struct ts_error *end_line(struct excerpt *excerpt)
{
	struct ts_buffer *line = &excerpt->line;
	if (line->size > MAX_LINE_SIZE) {
		line->size = MAX_LINE_SIZE;
		ts_buffer_string(line, "…");
	}
	if (is_at_wanted_line(excerpt))
		ts_json_text(excerpt->json, NULL, ts_buffer_view(line));
	line->size = 0;
	excerpt->line_count++;
	excerpt->is_in_line = false;
	return line->failed ? &ts_enomem : ts_stream_pump(excerpt->out);
}

static struct ts_error *list_lines(void *context, struct ts_buffer *text)
{
	struct excerpt *excerpt = context;
	struct ts_error *err = ts_buffer_check(text);
	for (struct ts_text rest = ts_buffer_view(text); rest.size && !err;) {
		size_t size_before = rest.size;
		struct ts_text part = ts_scan_field(&rest, '\n');
		if (is_at_wanted_line(excerpt) && excerpt->line.size <= MAX_LINE_SIZE)
			ts_buffer_text(&excerpt->line, part);
		excerpt->is_in_line = true;
		if (part.size < size_before)
			err = end_line(excerpt);
	}
	text->size = 0;
	return err;
}

static struct ts_error *write_lines(const struct ts_named_trace *log, struct excerpt *excerpt)
{
	struct ts_stream text = { .flush = list_lines, .context = excerpt };
	ts_json_begin_array(excerpt->json, "lines");
	struct ts_error *err = ts_write_log(&(struct ts_report){ .input = log, .out = &text });
	if (!err && !(err = list_lines(excerpt, &text.buffer)) && excerpt->is_in_line)
		err = end_line(excerpt);
	ts_json_end_array(excerpt->json);
	ts_buffer_deinit(&text.buffer);
	ts_buffer_deinit(&excerpt->line);
	return err;
}

static void write_line_number(struct ts_json *json, const char *key, uint64_t line)
{
	if (line)
		ts_json_number(json, key, line);
}

struct ts_error *ts_write_log_excerpt(const struct ts_named_trace *log, uint64_t first_line,
				      uint64_t limit, struct ts_json *json, struct ts_stream *out)
{
	struct excerpt excerpt = { .json = json, .out = out, .first = first_line };
	struct ts_error *err = ts_walk_backtraces(log, survey_entry, &excerpt);
	if (err)
		return err;
	uint64_t crash = excerpt.crash ? excerpt.crash : excerpt.last_stack;
	if (!first_line)
		excerpt.first = crash > limit / 2 ? crash - limit / 2 : 1;
	excerpt.end = excerpt.first + limit;

	ts_json_begin_array(json, "entries");
	if ((err = ts_walk_backtraces(log, list_entry, &excerpt)))
		return err;
	ts_json_end_array(json);
	if ((err = write_lines(log, &excerpt)))
		return err;
	ts_json_number(json, "first_line", excerpt.first);
	ts_json_number(json, "line_count", excerpt.line_count);
	ts_json_number(json, "stack_count", excerpt.stacks);
	ts_json_number(json, "frame_count", excerpt.frames);
	ts_json_number(json, "named_frame_count", excerpt.named_frames);
	write_line_number(json, "crash_line", crash);
	write_line_number(json, "previous_stack_line", excerpt.previous_stack);
	write_line_number(json, "next_stack_line", excerpt.next_stack);
	return NULL;
}
