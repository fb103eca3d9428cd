/* Each frame is written as its own runtime would have, where that has a way, and so that the reader
 * does not take the result for a frame that still wants names. */
#include <inttypes.h>
#include <stdio.h>

#include "common/scan.h"
#include "daemon/report/frames.h"
#include "daemon/report/log/backtraces.h"

struct log_rewriter {
	const struct ts_named_trace *log;
	struct ts_stream *stream;
	struct ts_buffer *out;
	struct ts_buffer unescaped;
	struct ts_log_progress progress;
	struct ts_text line_end; /* The latest, for a last line that has none. */
};

static void write_function(struct ts_buffer *out, const struct ts_frame *frame)
{
	ts_buffer_text(out, ts_or_unknown(frame->function.demangled));
}

static void write_place(struct ts_buffer *out, const struct ts_frame *frame)
{
	ts_buffer_text(out, frame->file);
	if (frame->line)
		ts_buffer_format(out, ":%" PRIu32, frame->line);
	if (frame->line && frame->column)
		ts_buffer_format(out, ":%" PRIu32, frame->column);
}

/* "FUNCTION PLACE", or "FUNCTION FALLBACK" if there is one. */
static void write_source(struct ts_buffer *out, const struct ts_frame *frame,
			 struct ts_text fallback)
{
	write_function(out, frame);
	if (frame->file.size || fallback.size)
		ts_buffer_char(out, ' ');
	if (frame->file.size)
		write_place(out, frame);
	else
		ts_buffer_text(out, fallback);
}

static void write_module(const struct log_rewriter *writer, const struct ts_log_frame *frame,
			 const struct ts_log_answer *answer)
{
	ts_buffer_format(writer->out, "(%s+0x%" PRIx64 ")",
			 writer->log->trace->modules.data[frame->module].name, answer->address);
}

static void write_summary(const struct log_rewriter *writer, const struct ts_log_frame *frame,
			  const struct ts_log_answer *answer)
{
	const char *build_id = writer->log->trace->modules.data[frame->module].build_id;
	if (answer->frames->file.size) {
		write_place(writer->out, answer->frames);
	} else if (frame->tail.size) {
		ts_buffer_text(writer->out, frame->tail);
	} else {
		write_module(writer, frame, answer);
		if (build_id)
			ts_buffer_format(writer->out, " (BuildId: %s)", build_id);
	}
	ts_buffer_string(writer->out, " in ");
	write_function(writer->out, answer->frames);
}

/* As `llvm-symbolizer --filter-markup` does: #3.1 for the innermost, #3.2, and at last #3. */
static void write_markup(const struct log_rewriter *writer, const struct ts_log_frame *frame,
			 const struct ts_log_answer *answer, size_t position)
{
	struct ts_buffer *out = writer->out;
	char number[sizeof("#18446744073709551615")];
	snprintf(number, sizeof(number), "#%" PRIu64, frame->number);
	ts_buffer_format(out, "%6s", number);
	if (position + 1 < answer->count)
		ts_buffer_format(out, ".%-2zu", position + 1);
	else
		ts_buffer_string(out, "   ");
	ts_buffer_format(out, " 0x%016" PRIx64 " ",
			 frame->runtime_address - (frame->address - answer->address));
	write_source(out, &answer->frames[position], TS_TEXT(""));
	ts_buffer_char(out, ' ');
	write_module(writer, frame, answer);
}

/* As LLVM's filter does: the function that holds the code, and the line that it came from. */
static void write_pc(struct ts_buffer *out, const struct ts_log_answer *answer)
{
	const struct ts_frame *innermost = answer->frames;
	write_function(out, &answer->frames[answer->count - 1]);
	if (innermost->file.size)
		ts_buffer_format(out, "[%.*s:%" PRIu32 "]", TS_TEXT_ARGS(innermost->file),
				 innermost->line);
}

static void write_words(struct ts_buffer *out, const struct ts_log_wording *wording,
			const struct ts_frame *source, struct ts_text tail)
{
	ts_buffer_string(out, wording->before);
	write_function(out, source);
	if (source->file.size) {
		ts_buffer_string(out, wording->between);
		write_place(out, source);
		ts_buffer_string(out, wording->after);
	} else if (tail.size) {
		ts_buffer_char(out, ' ');
		ts_buffer_text(out, tail);
	}
}

static void write_member(struct ts_buffer *out, const struct ts_log_answer *answer)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer source = { 0 };
	for (size_t i = 0; i < answer->count; i++) {
		source.size = 0;
		write_source(&source, &answer->frames[i], TS_TEXT(""));
		ts_buffer_string(out, i ? "\",\"" : ",\"frames\":[\"");
		ts_json_escape(out, ts_buffer_view(&source));
	}
	ts_buffer_string(out, "\"]");
	out->failed |= source.failed;
}

/* What takes the place of the frame's span, on the line of its answer's frame at @p position. */
static void write_span(const struct log_rewriter *writer, const struct ts_log_frame *frame,
		       const struct ts_log_answer *answer, size_t position)
{
	struct ts_buffer *out = writer->out;
	const struct ts_frame *source = &answer->frames[position];
	uint64_t number = frame->number + writer->progress.added + position;
	const struct ts_log_wording *wording = ts_log_shapes[frame->style].wording;
	switch (frame->style) {
	case TS_LOG_SANITIZER:
	case TS_LOG_LLVM:
		ts_buffer_format(out, "%" PRIu64 "%.*s %s", number, TS_TEXT_ARGS(frame->lead),
				 frame->style == TS_LOG_LLVM ? "" : "in ");
		write_source(out, source, frame->tail);
		break;
	case TS_LOG_THREAD_SANITIZER:
		ts_buffer_format(out, "%" PRIu64 " ", number);
		write_source(out, source, TS_TEXT("<null>"));
		ts_buffer_char(out, ' ');
		ts_buffer_text(out, frame->tail);
		break;
	case TS_LOG_MONGODB:
		write_member(out, answer);
		break;
	case TS_LOG_MARKUP:
		write_markup(writer, frame, answer, position);
		break;
	case TS_LOG_SUMMARY:
		write_summary(writer, frame, answer);
		break;
	case TS_LOG_PC:
		write_pc(out, answer);
		break;
	default:
		if (wording)
			write_words(out, wording, source, frame->tail);
		else
			write_function(out, source);
	}
}

/* Escape the output from @p start on as the frame was. */
static void escape(struct log_rewriter *writer, const struct ts_log_frame *frame, size_t start)
{
	struct ts_buffer *out = writer->out, *unescaped = &writer->unescaped;
	for (size_t i = frame->joint.depth; i--;) {
		unescaped->size = 0;
		ts_buffer_text(unescaped, ts_text_skip(ts_buffer_view(out), start));
		out->size = start;
		out->failed |= unescaped->failed;
		ts_escape(frame->joint.escapings[i], ts_buffer_view(unescaped), out);
	}
}

/* End the line of an inlined frame, and begin the next in the same way. */
static void break_line(struct log_rewriter *writer, const struct ts_log_frame *frame)
{
	const struct ts_log_joint *joint = &frame->joint;
	size_t start = writer->out->size;
	ts_buffer_text(writer->out, joint->after);
	ts_buffer_text(writer->out, joint->separator.size ? joint->separator : writer->line_end);
	ts_buffer_text(writer->out, joint->before);
	if (joint->separator.size)
		escape(writer, frame, start);
}

/* Whether a sanitizer would have numbered this frame, and so counts on from the inlined ones. */
static bool follow_numbers(struct ts_log_progress *progress, const struct ts_log_frame *frame)
{
	if (!ts_log_style_has(frame->style, TS_SHAPE_RENUMBERS) ||
	    (frame->style == TS_LOG_FINISHED && frame->number &&
	     frame->number != progress->next_number))
		return false;
	if (!frame->number || frame->number < progress->next_number)
		progress->added = 0;
	progress->next_number = frame->number + 1;
	return true;
}

static void write_frame(struct log_rewriter *writer, const struct ts_log_frame *frame,
			const struct ts_log_answer *answer)
{
	bool is_counted = follow_numbers(&writer->progress, frame);
	if (!ts_log_is_rewritten(frame, answer)) {
		struct ts_text rest = frame->span;
		if (is_counted && writer->progress.added) {
			ts_scan_all(&rest, isdigit);
			ts_buffer_decimal(writer->out, frame->number + writer->progress.added);
		}
		ts_buffer_text(writer->out, rest);
		return;
	}
	size_t count = ts_log_span_count(frame, answer);
	for (size_t i = 0; i < count; i++) {
		if (i)
			break_line(writer, frame);
		size_t start = writer->out->size;
		write_span(writer, frame, answer, i);
		escape(writer, frame, start);
	}
	if (is_counted)
		writer->progress.added += count - 1;
}

static void note_line_end(struct log_rewriter *writer, const struct ts_log_line *line)
{
	struct ts_text text = line->text;
	if (line->end.size)
		writer->line_end = line->end;
	else if (!line->frames.size)
		writer->line_end = ts_text_cut_suffix(&text, TS_TEXT("\r\n")) ? TS_TEXT("\r\n")
									      : TS_TEXT("\n");
}

static struct ts_error *write_line(void *context, const struct ts_log_line *line)
{
	struct log_rewriter *writer = context;
	const struct ts_named_trace *log = writer->log;
	const char *written = line->text.data;
	note_line_end(writer, line);
	ts_vector_for_each (frame, &line->frames) {
		struct ts_log_answer answer;
		struct ts_error *err = log->answer(log->answers, frame, &writer->progress, &answer);
		if (err)
			return err;
		ts_buffer_text(writer->out, ts_text_between(written, frame->span.data));
		write_frame(writer, frame, &answer);
		written = ts_text_end(frame->span);
		if ((err = ts_stream_pump(writer->stream)))
			return err;
	}
	ts_buffer_text(writer->out, ts_text_between(written, ts_text_end(line->text)));
	ts_buffer_text(writer->out, line->end);
	if (line->end.size) /* Its bytes are the reader's, and will not last. */
		writer->line_end = line->end.size > 1 ? TS_TEXT("\r\n") : TS_TEXT("\n");
	return ts_stream_pump(writer->stream);
}

struct ts_error *ts_write_log(const struct ts_report *report)
{
	const struct ts_named_trace *log = report->input;
	struct log_rewriter writer = { .log = log,
				       .stream = report->out,
				       .out = &report->out->buffer,
				       .progress = ts_log_facts(log->trace)->progress,
				       .line_end = TS_TEXT("\n") };
	struct ts_error *err = ts_log_read(log->trace, write_line, &writer);
	ts_buffer_deinit(&writer.unescaped);
	if (err || !log->trace->is_partial)
		return err;
	/* The reply to a piece ends with the context for the next. */
	ts_buffer_char(writer.out, '\n');
	writer.progress.mismatches = log->mismatches;
	ts_log_write_context(log->trace, writer.progress, writer.out);
	return ts_buffer_check(writer.out);
}
