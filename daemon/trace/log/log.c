#include "daemon/trace/log/log.h"

#include <inttypes.h>

#include "common/cues.h"
#include "common/file.h"
#include "common/scan.h"
#include "daemon/trace/lines.h"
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

#define CUE TS_TEXT_INIT

/* Each is as narrow as its shapes allow: logs are full of "0x", and a line with a cue costs a
 * hundred times as much as another. The first is so common that it gets a closer look. */
// clang-format off
const struct ts_text ts_log_cues[] = {
	CUE("#"), CUE("[0x"), CUE("+0x"), CUE("{{{"), CUE("<null>"), CUE("@ 0x"),
	CUE("  at 0x"), CUE("  by 0x"), CUE("segfault at "), CUE("traps: "),
	CUE("\"o\":\""), CUE("\"o\\\":\\\""), CUE(";o&quot;:"),
	/* Bare addresses. */
	CUE("\n0x"), CUE("  0x"), CUE("]: 0x"), CUE("] 0x"), CUE("| 0x"), CUE("Z 0x"), CUE("\\n0x"),
	CUE("0120x"), CUE("trace: 0x"),
	/* Registers. */
	CUE("EIP:"), CUE("RIP: 0x"), CUE("    : 0x"), CUE("at PC 0x"), CUE("r14/lr"), CUE(" lr: 0x"),
	CUE(" ra: "), CUE("mepc: "), CUE("ELR_ELn: "), CUE("instruction address"),
	/* Titles, and what else bears on later frames. */
	CUE("Sanitizer"), CUE(": runtime error: "), CUE("acktrace"), CUE(" call trace:"),
	CUE("Native frames:"), CUE(" Comm: "), CUE("TASK>"), CUE("IRQ>"), CUE("NMI>"),
	CUE(" [inline]"), CUE("dumped core"), CUE("build-id"), CUE("build id"), CUE(" r-xp "),
	CUE("Executable: /"), CUE("Address mapping: "), CUE(" on shard "),
};
// clang-format on
_Static_assert(TS_ARRAY_SIZE(ts_log_cues) <= TS_MAX_CUES, "too many cues");
const size_t ts_log_cue_count = TS_ARRAY_SIZE(ts_log_cues);

struct log {
	struct ts_log_facts facts;
	struct ts_log_modules modules;
	struct ts_buffer context; /* The first line of a piece, with its end. */
	struct ts_string_set patterns;
	struct ts_pair_set interleaved; /* For markup. */
	struct ts_markup final_markup;
	struct ts_log_state final_state;
};

struct log_pass {
	const struct log *log;
	struct ts_trace *unfinished; /* Its trace, during the first pass. */
	struct ts_markup markup;
	struct ts_log_state state;
	struct ts_cue_set *cues;
	struct ts_frame_finder finder;
	struct ts_log_line line;
	ts_log_consumer *consume;
	void *context;
};

static void reader_deinit(struct log_pass *reader)
{
	ts_markup_deinit(&reader->markup);
	ts_log_state_deinit(&reader->state);
	free(reader->cues);
	ts_frame_matcher_destroy(reader->finder.matcher);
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
	log->facts.needs_placing |= ts_log_frame_needs_placing(frame) && !frame->is_finished;
	log->facts.has_sized_symbols |= frame->symbol.size && frame->size;
	log->facts.sure_frames += !frame->is_doubtful;
	log->facts.bare_frames +=
		frame->is_doubtful &&
		!ts_text_trim(ts_text_between(frame->joint.before.data, frame->extent.data)).size;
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

/* Find the next line at or after @p from that may mean something. Returns where it begins, or the
 * text's size. */
static size_t find_line(struct log_pass *reader, struct ts_text text, size_t from)
{
	size_t refused = 0; /* The end of the last line whose marks are those of no frame. */
	for (size_t cue = 1; from < text.size; from++) {
		if (!reader->finder.matcher &&
		    (from = ts_find_cue(reader->cues, text, from, &cue)) == text.size)
			break;
		if (!cue && (from < refused || !ts_log_may_mark_number(text, from)))
			continue;
		size_t start = ts_line_start(text, from);
		split_line(ts_text_skip(text, start), &reader->line);
		if (cue || ts_log_may_have_numbered_frame(reader->line.text))
			return start;
		refused = start + reader->line.text.size;
	}
	return text.size;
}

/* @p text is followed by @p extra bytes that have been read too. */
static struct ts_error *read_lines(struct log_pass *reader, struct ts_text text, size_t extra)
{
	struct ts_log_line *line = &reader->line;
	const char *unsent = text.data;
	for (size_t next = 0;;) {
		size_t start = find_line(reader, text, next);
		if (start > next)
			ts_log_next_line(&reader->state);
		if (start == text.size)
			break;
		next = ts_text_end(line->end) - text.data;
		reader->state.following =
			(struct ts_text){ text.data + next, text.size - next + extra };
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
	/* The last line waits, so that each frame can see the one after it. */
	size_t but_last =
		*size_ret ? ts_whole_lines_size((struct ts_text){ text.data, *size_ret - 1 }) : 0;
	*size_ret = but_last ? but_last : *size_ret;
	if (!*size_ret && text.size > 2 * (size_t)LONGEST_LINE &&
	    !(*size_ret = ts_find_cut(text, excess(text)))) {
		*size_ret = excess(text);
		return yield_plain(reader, (struct ts_text){ text.data, *size_ret });
	}
	return read_lines(reader, (struct ts_text){ text.data, *size_ret }, text.size - *size_ret);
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
			return read_lines(reader, ts_buffer_view(&buffer), 0);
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
static struct ts_error *parse_context(struct ts_text text, struct log_pass *reader,
				      struct ts_log_progress *progress)
{
	struct ts_markup *markup = &reader->markup;
	uint64_t values[6];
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
	struct ts_error *err = ts_log_state_restore(&reader->state, &text, &is_valid);
	if (!err && is_valid)
		err = ts_markup_restore(markup, text, &is_valid);
	if (!is_valid)
		return bad_context();
	*progress =
		(struct ts_log_progress){ values[0], values[1], values[2], values[3], mismatches };
	markup->is_adjusted = values[4];
	markup->is_in_report = values[5];
	markup->has_changed = false;
	return err;
}

void ts_log_write_context(const struct ts_trace *log, struct ts_log_progress progress,
			  struct ts_buffer *out)
{
	const struct log *state = log->state;
	const struct ts_markup *markup = &state->final_markup;
	ts_buffer_format(out, "%" PRIu64 " %" PRIu64 " %d %d %d %d ", progress.next_number,
			 progress.added, (int)progress.callee, (int)progress.stack,
			 markup->is_adjusted, markup->is_in_report);
	for (size_t i = 0; i < TS_ARRAY_SIZE(progress.mismatches.keys); i++)
		ts_buffer_format(out, "%" PRIu64 " ", progress.mismatches.keys[i]);
	ts_log_state_write(&state->final_state, out);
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
						   .state = &reader->state,
						   .consume = add_frame,
						   .context = reader,
						   .frames = &reader->line.frames };
	struct ts_text context = ts_buffer_view(&reader->log->context);
	if (!(reader->cues = malloc(sizeof(*reader->cues))))
		return &ts_enomem;
	ts_cue_set_init(reader->cues, ts_log_cues, ts_log_cue_count);
	struct ts_error *err;
	if ((err = ts_frame_matcher_create(&reader->log->patterns, &reader->finder.matcher)) ||
	    (err = parse_context(context, reader, start_ret)))
		return err;
	return read_text(reader, fd, context.size);
}

struct ts_error *ts_log_read(const struct ts_trace *log, ts_log_consumer *consume, void *context)
{
	ts_cleanup(reader_deinit) struct log_pass reader = { .log = log->state,
							     .consume = consume,
							     .context = context };
	reader.markup.foreseen = &reader.log->interleaved;
	return read_log(&reader, log->fd, &(struct ts_log_progress){ 0 });
}

static struct ts_error *declare_modules(struct log *log)
{
	struct ts_error *err;
	ts_vector_for_each (module, &log->final_markup.modules)
		if ((err = note_name(&log->facts.declared, ts_text_of(module->name))))
			return err;
	ts_vector_for_each (module, &log->final_state.modules)
		if ((err = note_name(&log->facts.declared, ts_text_of(module->path))))
			return err;
	return NULL;
}

static struct ts_error *read_first(struct ts_trace *trace)
{
	struct log *log = trace->state;
	trace->is_plain_text = true;
	ts_cleanup(reader_deinit) struct log_pass reader = { .log = log,
							     .unfinished = trace,
							     .markup.noted = &log->interleaved,
							     .state.paths = &log->modules.paths };
	struct ts_error *err;
	if ((trace->is_partial && (err = load_context(trace->fd, &log->context))) ||
	    (err = read_log(&reader, trace->fd, &log->facts.progress)))
		return err;
	log->facts.text_offset = log->context.size;
	log->final_markup = reader.markup;
	log->final_state = reader.state;
	reader.markup = (struct ts_markup){ 0 };
	reader.state = (struct ts_log_state){ 0 };
	log->facts.changes_context = log->final_markup.has_changed || log->final_state.has_changed;
	if (trace->is_plain_text && !trace->is_partial)
		ts_warn(&trace->warnings, "no frames were found, so the text is left as it is; if "
					  "it is a trace of calls, give its kind to see the fault");
	err = declare_modules(log);
	return err ? err : ts_log_modules_settle(&log->modules, trace);
}

static struct ts_error *open_log(struct ts_trace *trace)
{
	static const struct ts_value values[] = { { "backtraces", "backtraces" }, { 0 } };
	trace->values = values;
	trace->state = calloc(1, sizeof(struct log));
	return trace->state ? read_first(trace) : &ts_enomem;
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
	ts_log_state_deinit(&log->final_state);
	ts_string_set_deinit(&log->patterns);
	ts_pair_set_deinit(&log->interleaved);
	free(log);
}

struct ts_error *ts_log_add_patterns(struct ts_trace *log, const struct ts_string_vector *patterns)
{
	close_log(log->state);
	ts_vector_for_each (module, &log->modules) {
		free(module->name);
		free(module->build_id);
	}
	log->modules.size = 0;
	ts_warnings_deinit(&log->warnings);
	log->warnings = (struct ts_warnings){ 0 };
	struct log *state = log->state = calloc(1, sizeof(*state));
	if (!state)
		return &ts_enomem;
	ts_vector_for_each (pattern, patterns)
		if (ts_string_set_add(&state->patterns, ts_text_of(*pattern)) == TS_NOT_FOUND)
			return &ts_enomem;
	return read_first(log);
}

static bool detect_log(struct ts_text head)
{
	for (struct ts_log_line line; head.size;) {
		split_line(head, &line);
		struct ts_log_frame frame;
		if (ts_text_find(line.text, TS_TEXT("{{{module:")) ||
		    ts_text_find(line.text, TS_TEXT("{{{reset}}}")) ||
		    (ts_log_parse_frame(&(struct ts_log_state){ 0 }, line.text, &frame) &&
		     (!frame.is_doubtful || frame.is_finished)))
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
