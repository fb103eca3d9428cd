#include "daemon/trace/log/log.h"

#include <inttypes.h>

#include "common/cues.h"
#include "common/file.h"
#include "common/scan.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/log/frames.h"
#include "daemon/trace/log/joined.h"
#include "daemon/trace/log/modules.h"
#include "daemon/trace/log/parts.h"

enum {
	READ_SIZE = 256 << 10,
	/* A line of twice this size is cut at an escaped line end, or else only its end is
	 * searched. */
	LONGEST_LINE = 1 << 20,
	MAX_CONTEXT_SIZE = 16 << 20,
};

/* The first is so common that its lines get a closer look before they are parsed. */
const struct ts_text ts_log_cues[] = {
	TS_TEXT_INIT("#"),	TS_TEXT_INIT("[0x"),	   TS_TEXT_INIT("{{{"),
	TS_TEXT_INIT("<null>"), TS_TEXT_INIT("Sanitizer"), TS_TEXT_INIT(": runtime error: "),
	TS_TEXT_INIT("EIP:"),
};
const size_t ts_log_cue_count = TS_ARRAY_SIZE(ts_log_cues);

struct log {
	struct ts_log_facts facts;
	struct ts_log_modules modules;
	struct ts_buffer context; /* The first line of a piece, with its end. */
	struct ts_markup final_markup;
};

struct log_pass {
	const struct log *log;
	struct ts_trace *unfinished; /* Its trace, during the first pass. */
	struct ts_markup markup;
	struct ts_frame_finder finder;
	struct ts_log_line line;
	ts_log_consumer *consume;
	void *context;
};

static void reader_deinit(struct log_pass *reader)
{
	ts_markup_deinit(&reader->markup);
	ts_frame_finder_deinit(&reader->finder);
	ts_log_frame_vector_deinit(&reader->line.frames);
}

static struct ts_error *note_name(struct ts_string_set *names, struct ts_text name)
{
	return name.size ? ts_add_name(names, name, &(uint32_t){ 0 }) : NULL;
}

static struct ts_error *note_frame(struct ts_trace *trace, const struct ts_log_frame *frame)
{
	struct log *log = trace->state;
	trace->is_plain_text = false;
	log->facts.has_android_frames |= frame->style == TS_LOG_ANDROID;
	struct ts_error *err = frame->style == TS_LOG_SYMBOL
				       ? note_name(&trace->names, frame->function)
				       : note_name(&log->facts.symbols, frame->symbol);
	return err ? err : ts_log_modules_note(&log->modules, frame);
}

static struct ts_error *add_frame(void *context, struct ts_log_frame *frame)
{
	struct log_pass *reader = context;
	if (reader->unfinished)
		return note_frame(reader->unfinished, frame);
	frame->module = ts_log_modules_find(&reader->log->modules, frame);
	frame->path = frame->build_id = (struct ts_text){ 0 };
	return ts_log_frame_vector_append(&reader->line.frames, *frame) ? NULL : &ts_enomem;
}

static struct ts_error *yield_plain(const struct log_pass *reader, struct ts_text text)
{
	if (!text.size || !reader->consume)
		return NULL;
	return reader->consume(reader->context, &(struct ts_log_line){ .text = text });
}

/* A line ends with LF or CR, or with any CRs and then LF, as terminals write them. */
static void split_line(struct ts_text rest, struct ts_log_line *line)
{
	size_t size = ts_line_size(rest), end = size;
	while (end < rest.size && rest.data[end] == '\r')
		end++;
	end += end < rest.size && rest.data[end] == '\n';
	line->text = (struct ts_text){ rest.data, size };
	line->end = (struct ts_text){ rest.data + size, end - size };
}

static struct ts_error *read_lines(struct log_pass *reader, struct ts_text text)
{
	struct ts_cue_finder marks = { .text = text, .cues = ts_log_cues, .count = 1 };
	struct ts_cue_finder cues = { .text = text,
				      .cues = ts_log_cues + 1,
				      .count = ts_log_cue_count - 1 };
	struct ts_log_line *line = &reader->line;
	const char *unsent = text.data;
	for (size_t next = 0;;) {
		size_t cue = ts_cue_finder_next(&cues, next),
		       mark = ts_cue_finder_next(&marks, next);
		size_t first = mark < cue ? mark : cue;
		if (first == text.size)
			break;
		split_line(ts_text_skip(text, first), line);
		next = ts_text_end(line->end) - text.data;
		if (cue >= next && !ts_log_may_have_numbered_frame(line->text))
			continue;
		line->text =
			ts_text_between(text.data + ts_line_start(text, first), line->end.data);
		struct ts_error *err = ts_find_frames(&reader->finder, line->text);
		if (err)
			return err;
		if (!line->frames.size)
			continue;
		if ((err = yield_plain(reader, ts_text_between(unsent, line->text.data))) ||
		    (err = reader->consume(reader->context, line)))
			return err;
		unsent = text.data + next;
	}
	return yield_plain(reader, ts_text_between(unsent, ts_text_end(text)));
}

/* How much of a line that is too long to keep can go, without cutting a character. */
static size_t excess(struct ts_text text)
{
	size_t size = text.size - LONGEST_LINE;
	for (int i = 0; i < 3 && (text.data[size] & 0xc0) == 0x80; i++)
		size++;
	return size;
}

/* Sets @p size_ret to how much of @p text, which more will follow, it has dealt with. */
static struct ts_error *read_some(struct log_pass *reader, struct ts_text text, size_t *size_ret)
{
	*size_ret = ts_whole_lines_size(text);
	if (!*size_ret && text.size > 2 * (size_t)LONGEST_LINE &&
	    !(*size_ret = ts_find_cut(text, excess(text)))) {
		*size_ret = excess(text);
		return yield_plain(reader, (struct ts_text){ text.data, *size_ret });
	}
	return read_lines(reader, (struct ts_text){ text.data, *size_ret });
}

static struct ts_error *read_text(struct log_pass *reader, int fd, uint64_t offset)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	/* A piece is from the middle of a log. */
	ts_cleanup(ts_text_file_deinit) struct ts_text_file file = { .fd = fd,
								     .offset = offset,
								     .decoder.has_begun = offset };
	for (;;) {
		struct ts_error *err;
		if ((err = ts_text_file_read(&file, READ_SIZE, &buffer)) ||
		    (err = yield_plain(reader, file.decoder.dropped_mark)))
			return err;
		file.decoder.dropped_mark.size = 0;
		if (file.at_end)
			return read_lines(reader, ts_buffer_view(&buffer));
		size_t size;
		if ((err = read_some(reader, ts_buffer_view(&buffer), &size)))
			return err;
		buffer.size -= size;
		memmove(buffer.data, buffer.data + size, buffer.size);
	}
}

static struct ts_error *bad_context(void)
{
	return ts_error_at_line(TS_ERROR_BAD_TRACE, 1,
				"this is no context; begin a piece with the last line of the reply "
				"to the one before, or with an empty line");
}

/* The inverse of ts_log_write_context(). */
static struct ts_error *parse_context(struct ts_text text, struct ts_markup *markup,
				      struct ts_log_progress *progress)
{
	uint64_t values[7];
	if (!ts_text_trim(text).size)
		return NULL;
	for (size_t i = 0; i < TS_ARRAY_SIZE(values); i++)
		if (!ts_parse_decimal(ts_text_next_word(&text), &values[i]))
			return bad_context();
	struct ts_log_mismatches mismatches;
	for (size_t i = 0; i < TS_ARRAY_SIZE(mismatches.keys); i++)
		if (!ts_parse_decimal(ts_text_next_word(&text), &mismatches.keys[i]))
			return bad_context();
	if (values[2] > TS_CALLEE_LIKE_SIGNAL_RETURN || values[3] > TS_STACK_UNKNOWN)
		return bad_context();
	bool is_valid;
	struct ts_error *err = ts_markup_restore(markup, text, &is_valid);
	if (!is_valid)
		return bad_context();
	*progress =
		(struct ts_log_progress){ values[0], values[1], values[2], values[3], mismatches };
	markup->is_adjusted = values[4];
	markup->is_in_report = values[5];
	markup->expects_pc = values[6];
	markup->has_changed = false;
	return err;
}

void ts_log_write_context(const struct ts_trace *log, struct ts_log_progress progress,
			  struct ts_buffer *out)
{
	const struct ts_markup *markup = &((const struct log *)log->state)->final_markup;
	ts_buffer_format(out, "%" PRIu64 " %" PRIu64 " %d %d %d %d %d ", progress.next_number,
			 progress.added, (int)progress.callee, (int)progress.stack,
			 markup->is_adjusted, markup->is_in_report, markup->expects_pc);
	for (size_t i = 0; i < TS_ARRAY_SIZE(progress.mismatches.keys); i++)
		ts_buffer_format(out, "%" PRIu64 " ", progress.mismatches.keys[i]);
	ts_markup_write(markup, out);
}

static struct ts_error *load_context(int fd, struct ts_buffer *context)
{
	while (context->size < MAX_CONTEXT_SIZE) {
		if (!ts_buffer_reserve(context, READ_SIZE))
			return &ts_enomem;
		char *start = context->data + context->size;
		size_t count;
		struct ts_error *err =
			ts_read_at(fd, start, READ_SIZE, context->size, "the piece", &count);
		if (err)
			return err;
		const char *end = memchr(start, '\n', count);
		context->size += end ? (size_t)(end + 1 - start) : count;
		if (end)
			return NULL;
		if (!count)
			break;
	}
	return bad_context();
}

static struct ts_error *read_log(struct log_pass *reader, int fd, struct ts_log_progress *start_ret)
{
	reader->finder = (struct ts_frame_finder){ .markup = &reader->markup,
						   .consume = add_frame,
						   .context = reader,
						   .frames = &reader->line.frames };
	struct ts_text context = ts_buffer_view(&reader->log->context);
	struct ts_error *err = parse_context(context, &reader->markup, start_ret);
	return err ? err : read_text(reader, fd, context.size);
}

struct ts_error *ts_log_read(const struct ts_trace *log, ts_log_consumer *consume, void *context)
{
	ts_cleanup(reader_deinit) struct log_pass reader = { .log = log->state,
							     .consume = consume,
							     .context = context };
	return read_log(&reader, log->fd, &(struct ts_log_progress){ 0 });
}

static struct ts_error *open_log(struct ts_trace *trace)
{
	static const struct ts_value values[] = { { "backtraces", "backtraces" }, { 0 } };
	struct log *log = trace->state = calloc(1, sizeof(*log));
	if (!log)
		return &ts_enomem;
	trace->values = values;
	trace->is_plain_text = true;
	ts_cleanup(reader_deinit) struct log_pass reader = { .log = log, .unfinished = trace };
	struct ts_error *err;
	if ((trace->is_partial && (err = load_context(trace->fd, &log->context))) ||
	    (err = read_log(&reader, trace->fd, &log->facts.progress)))
		return err;
	log->facts.text_offset = log->context.size;
	log->final_markup = reader.markup;
	reader.markup = (struct ts_markup){ 0 };
	log->facts.changes_context = log->final_markup.has_changed;
	ts_vector_for_each (module, &log->final_markup.modules)
		if ((err = note_name(&log->facts.declared, ts_text_of(module->name))))
			return err;
	if (trace->is_plain_text && !trace->is_partial)
		ts_warn(&trace->warnings, "no frames were found, so the text is left as it is; if "
					  "it is a trace of calls, give its kind to see the fault");
	return ts_log_modules_settle(&log->modules, trace);
}

static struct ts_error *open_piece(struct ts_trace *trace)
{
	trace->is_partial = true;
	return open_log(trace);
}

const struct ts_log_facts *ts_log_facts(const struct ts_trace *log)
{
	return &((const struct log *)log->state)->facts;
}

static void close_log(void *state)
{
	struct log *log = state;
	if (!log)
		return;
	ts_string_set_deinit(&log->facts.symbols);
	ts_string_set_deinit(&log->facts.declared);
	ts_log_modules_deinit(&log->modules);
	ts_buffer_deinit(&log->context);
	ts_markup_deinit(&log->final_markup);
	free(log);
}

static bool detect_log(struct ts_text head)
{
	for (struct ts_log_line line; head.size;) {
		split_line(head, &line);
		struct ts_log_frame frame;
		if (ts_text_find(line.text, TS_TEXT("{{{module:")) ||
		    ts_text_find(line.text, TS_TEXT("{{{reset}}}")) ||
		    ts_log_parse_frame(line.text, &frame))
			return true;
		head = ts_text_skip(head, line.text.size + line.end.size);
	}
	return false;
}

const struct ts_reader ts_log_reader = {
	.kind = "crashlog",
	.title = "Crash log",
	.yields = TS_FORM_LOG | TS_FORM_STACKS,
	.mixes_builds = true,
	.detect = detect_log,
	.open = open_log,
	.close = close_log,
};

const struct ts_reader ts_log_piece_reader = {
	.kind = "crashlog",
	.variant = "piece",
	.yields = TS_FORM_LOG,
	.mixes_builds = true,
	.open = open_piece,
	.close = close_log,
};
