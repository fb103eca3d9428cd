/* The stacks of a log, as JSON and folded. */
#include "daemon/report/folded.h"
#include "daemon/report/frames.h"
#include "daemon/report/log/log.h"

enum {
	MAX_FOLDED_DEPTH = 1 << 20
};

/* Lines count from 1, and end with LF. */
struct entry {
	const struct ts_log_frame *frame;
	struct ts_log_answer answer;
	uint64_t line, text_line, text_lines;
	bool begins_stack;
};

struct walk {
	const struct ts_log_report *report;
	struct ts_error *(*visit)(void *context, const struct entry *entry);
	void *context;
	struct ts_log_progress progress;
	uint64_t line, added_lines;
	/* Of the frame before: */
	const char *origin;
	uint64_t number, frame_line, inner_line;
};

static const char *origin_of(const struct ts_log_frame *frame)
{
	static const char *const origins[] = {
		[TS_LOG_SANITIZER] = "sanitizer", [TS_LOG_THREAD_SANITIZER] = "sanitizer",
		[TS_LOG_FINISHED] = "sanitizer",  [TS_LOG_GLIBC] = "glibc",
		[TS_LOG_ANDROID] = "android",	  [TS_LOG_MARKUP] = "markup",
	};
	return origins[frame->style];
}

static bool begins_stack(const struct walk *walk, const struct ts_log_frame *frame)
{
	if (strcmp(origin_of(frame), walk->origin) != 0)
		return true;
	if (frame->style != TS_LOG_GLIBC)
		return frame->number <= walk->number;
	/* Its frames have no numbers, so any other line ends a stack, also an escaped one. */
	if (frame->joint.line || walk->inner_line)
		return walk->line > walk->frame_line || frame->joint.line != walk->inner_line + 1;
	return walk->line > walk->frame_line + 1;
}

static uint64_t count_lines(struct ts_text text)
{
	uint64_t count = 0;
	for (const char *end; text.size && (end = memchr(text.data, '\n', text.size)); count++)
		text = ts_text_skip(text, end + 1 - text.data);
	return count;
}

static struct ts_error *walk_line(void *context, const struct ts_log_line *line)
{
	struct walk *walk = context;
	const struct ts_log_report *report = walk->report;
	ts_vector_for_each (frame, &line->frames) {
		struct entry entry = { .frame = frame,
				       .line = walk->line,
				       .text_line = walk->line + walk->added_lines };
		struct ts_error *err =
			report->resolve(report->context, frame, &walk->progress, &entry.answer);
		if (err)
			return err;
		if (!ts_log_frame_is_stacked(frame))
			continue;
		bool adds_lines = ts_log_is_rewritten(frame, &entry.answer) &&
				  !frame->joint.separator.size &&
				  (!line->end.size || count_lines(line->end));
		entry.text_lines = adds_lines ? entry.answer.count : 1;
		entry.begins_stack = begins_stack(walk, frame);
		if ((err = walk->visit(walk->context, &entry)))
			return err;
		walk->added_lines += entry.text_lines - 1;
		walk->origin = origin_of(frame);
		walk->number = frame->number;
		walk->frame_line = walk->line;
		walk->inner_line = frame->joint.line;
	}
	walk->line += count_lines(line->frames.size ? line->end : line->text);
	return NULL;
}

static struct ts_error *walk_stacks(const struct ts_log_report *report,
				    struct ts_error *(*visit)(void *, const struct entry *),
				    void *context)
{
	struct walk walk = {
		.report = report, .visit = visit, .context = context, .line = 1, .origin = ""
	};
	return ts_log_read(report->log, walk_line, &walk);
}

struct listing {
	const struct ts_trace *log;
	struct ts_json *json;
	struct ts_stream *out;
	bool is_in_stack;
};

static void end_stack(const struct listing *listing)
{
	if (!listing->is_in_stack)
		return;
	ts_json_end_array(listing->json);
	ts_json_end_object(listing->json);
}

static struct ts_error *list_entry(void *context, const struct entry *entry)
{
	struct listing *listing = context;
	struct ts_json *json = listing->json;
	const struct ts_log_frame *frame = entry->frame;
	if (entry->begins_stack) {
		end_stack(listing);
		listing->is_in_stack = true;
		ts_json_begin_object(json, NULL);
		ts_json_string(json, "style", origin_of(frame));
		ts_json_begin_array(json, "entries");
	}
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "line", entry->line);
	ts_json_number(json, "text_line", entry->text_line);
	ts_json_number(json, "text_lines", entry->text_lines);
	if (frame->module != TS_NO_MODULE) {
		const struct ts_trace_module *module = &listing->log->modules.data[frame->module];
		ts_json_string(json, "module", module->name);
		if (module->build_id)
			ts_json_string(json, "build_id", module->build_id);
		if (!frame->symbol.size || entry->answer.count)
			ts_json_hex(json, "address", entry->answer.address);
	}
	if (frame->function.size)
		ts_json_text(json, "logged_function", frame->function);
	if (entry->answer.count || entry->answer.reason) {
		ts_write_frames_json(json, entry->answer.frames, entry->answer.count,
				     entry->answer.reason);
	} else {
		ts_json_begin_array(json, "frames");
		ts_json_end_array(json);
	}
	ts_json_end_object(json);
	return ts_stream_pump(listing->out);
}

/* Pass text on as the inside of a JSON string. It never ends in the middle of a character. */
static struct ts_error *quote_text(void *context, struct ts_buffer *text)
{
	struct ts_stream *out = context;
	size_t start = out->buffer.size;
	ts_json_quote(&out->buffer, ts_buffer_view(text));
	text->size = 0;
	if (out->buffer.failed || text->failed)
		return &ts_enomem;
	out->buffer.size -= 2;
	memmove(out->buffer.data + start, out->buffer.data + start + 1, out->buffer.size - start);
	return ts_stream_pump(out);
}

struct ts_error *ts_log_write_json(const struct ts_log_report *report, struct ts_json *json,
				   struct ts_stream *out)
{
	struct listing listing = { .log = report->log, .json = json, .out = out };
	ts_json_begin_array(json, "stacks");
	struct ts_error *err = walk_stacks(report, list_entry, &listing);
	if (err)
		return err;
	end_stack(&listing);
	ts_json_end_array(json);

	struct ts_stream text = { .flush = quote_text, .context = out };
	ts_json_key(json, "text");
	ts_buffer_char(json->out, '"');
	if (!(err = ts_log_write_text(report, &text, &(struct ts_log_progress){ 0 })))
		err = quote_text(out, &text.buffer);
	ts_buffer_char(json->out, '"');
	ts_buffer_deinit(&text.buffer);
	return err;
}

struct folding {
	bool lines;
	struct ts_folded folded;
	struct ts_u32_vector names; /* Of the stack so far, innermost first. */
	struct ts_buffer name;
};

static struct ts_error *fold_stack(struct folding *folding)
{
	uint32_t stack = TS_NOT_FOUND;
	struct ts_error *err = NULL;
	while (folding->names.size && !err)
		err = ts_folded_push(&folding->folded, stack,
				     folding->names.data[--folding->names.size], &stack);
	if (!err && stack != TS_NOT_FOUND)
		folding->folded.stacks.data[stack].weight++;
	return err;
}

static struct ts_error *fold_frame(struct folding *folding, const struct ts_frame *frame)
{
	if (folding->names.size == MAX_FOLDED_DEPTH)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "a stack has more than %d frames; cut it", MAX_FOLDED_DEPTH);
	uint32_t name;
	struct ts_error *err = ts_folded_frame_name(&folding->folded, frame, folding->lines,
						    &folding->name, &name);
	return err || ts_u32_vector_append(&folding->names, name) ? err : &ts_enomem;
}

static struct ts_error *fold_entry(void *context, const struct entry *entry)
{
	struct folding *folding = context;
	struct ts_error *err = entry->begins_stack ? fold_stack(folding) : NULL;
	if (!err && !entry->answer.count)
		return fold_frame(folding, &(struct ts_frame){ .function.demangled =
								       entry->frame->function });
	for (size_t i = 0; i < entry->answer.count && !err; i++)
		err = fold_frame(folding, &entry->answer.frames[i]);
	return err;
}

struct ts_error *ts_log_write_folded(const struct ts_log_report *report, struct ts_stream *out)
{
	struct folding folding = { .lines = report->lines };
	struct ts_error *err = walk_stacks(report, fold_entry, &folding);
	if (!err && !(err = fold_stack(&folding)))
		err = ts_folded_write(&folding.folded, out);
	ts_folded_deinit(&folding.folded);
	ts_u32_vector_deinit(&folding.names);
	ts_buffer_deinit(&folding.name);
	return err;
}
