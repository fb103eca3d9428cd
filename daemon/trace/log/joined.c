#include "daemon/trace/log/joined.h"

#include "common/scan.h"
#include "daemon/trace/log/parts.h"
#include "daemon/trace/log/shapes/parsers.h"

enum {
	/* More than this before or after a frame is other output that lacked its line end. */
	MAX_REPEATED_SIZE = 64 << 10,
	SHORTEST_FRAME = 6,
};

/* A line of the log, or one that stood escaped in the `outer` one. */
struct level {
	struct ts_frame_finder *finder;
	struct level *outer;
	struct ts_text text;
	/* Otherwise the text at that end may belong to the outer line. */
	bool has_start, has_end;
	struct ts_log_joint joint;
	/* A place in `text`, and the outer line from the same place on. They only move forward. */
	const char *place;
	struct ts_text escaped;
};

void ts_frame_finder_deinit(struct ts_frame_finder *finder)
{
	for (size_t i = 0; i < TS_MAX_ESCAPINGS; i++)
		ts_buffer_deinit(&finder->unescaped[i]);
}

static const char *place_in_log(struct level *level, const char *place)
{
	for (; level->outer; level = level->outer) {
		enum ts_escaping escaping = level->joint.escapings[level->joint.depth - 1];
		while (level->place < place)
			level->place += ts_unescape_next(escaping, &level->escaped).size;
		place = level->escaped.data;
	}
	return place;
}

/* Repeat only the frame itself, and its indentation. */
static void trim_before(struct ts_log_frame *frame)
{
	struct ts_text *before = &frame->joint.before;
	const char *start = frame->extent.data;
	while (start > before->data && ts_text_end(*before) - start < MAX_REPEATED_SIZE &&
	       isblank((unsigned char)start[-1]))
		start--;
	*before = ts_text_between(start, ts_text_end(*before));
}

static void trim_after(struct ts_log_frame *frame)
{
	frame->joint.after = ts_text_between(frame->joint.after.data, ts_text_end(frame->extent));
}

static struct ts_error *pass_frame(void *context, struct ts_log_frame *frame)
{
	struct level *level = context;
	struct ts_text span = frame->span;
	if (!frame->extent.data)
		frame->extent = span;
	ts_log_follow_frame(level->finder->state, frame);
	frame->joint = level->joint;
	frame->joint.before = ts_text_between(level->text.data, span.data);
	frame->joint.after = ts_text_between(ts_text_end(span), ts_text_end(level->text));
	if (!level->has_start || frame->joint.before.size > MAX_REPEATED_SIZE)
		trim_before(frame);
	if (!level->has_end || frame->joint.after.size > MAX_REPEATED_SIZE)
		trim_after(frame);
	const char *start = place_in_log(level, span.data);
	frame->span = ts_text_between(start, place_in_log(level, ts_text_end(span)));
	return level->finder->consume(level->finder->context, frame);
}

/* Redis prints the faulting instruction as a frame of glibc's, under the title "EIP:". Returns
 * whether @p part holds that frame, which may be one that cannot be read, such as "[0x0]". */
static bool follow_pc_title(struct ts_log_state *state, struct ts_text part)
{
	struct ts_text rest = part;
	bool has_title = ts_scan_past(&rest, TS_TEXT("EIP:"));
	if (!has_title && !state->expects_pc)
		return false;
	rest = ts_text_trim(has_title ? rest : part);
	bool has_frame = ts_text_find(rest, TS_TEXT("[0x"));
	/* A kernel's "EIP:" has its value on the same line. */
	state->expects_pc =
		!has_frame && (!has_title || !rest.size || strchr("\"\033", *rest.data));
	state->has_changed = true;
	return has_frame;
}

static struct ts_error *read_part(struct level *level, struct ts_text part)
{
	struct ts_log_state *state = level->finder->state;
	bool is_pc = follow_pc_title(state, part), has_markup = false;
	struct ts_error *err = part.size < SHORTEST_FRAME
				       ? NULL
				       : ts_markup_read_line(level->finder->markup, part,
							     pass_frame, level, &has_markup);
	struct ts_log_frame frame;
	state->in_line = TS_LOG_NONE;
	while (!err && !has_markup && part.size >= SHORTEST_FRAME &&
	       ts_log_parse_frame(state, part, &frame)) {
		frame.leads |= is_pc;
		frame.is_doubtful &= !is_pc;
		is_pc = false;
		err = pass_frame(level, &frame);
		state->in_line = frame.style;
		part = ts_text_between(ts_text_end(frame.extent), ts_text_end(part));
		/* A frame of glibc's may follow any, since nothing marks its start. */
		if (!ts_log_style_has(frame.style, TS_SHAPE_SHARES_LINE) &&
		    (frame.is_finished || !ts_text_find(part, TS_TEXT("[0x"))))
			break;
	}
	return err || has_markup || state->in_line ? err : ts_log_follow_text(state, part);
}

static struct ts_error *read_by_patterns(struct level *level, bool is_in_string)
{
	struct ts_error *err = NULL;
	struct ts_log_frame frame;
	bool is_found = level->finder->matcher;
	for (size_t from = 0; is_found && !err;) {
		if ((err = ts_match_frame(level->finder->matcher, level->text, from, is_in_string,
					  &frame, &is_found)) ||
		    !is_found)
			break;
		from = ts_text_end(frame.extent) - level->text.data;
		err = pass_frame(level, &frame);
	}
	return err;
}

/* Frames that share a line do not repeat each other, and their inlined ones stay on it. */
static void keep_on_line(const struct ts_log_frame_vector *frames, size_t first)
{
	for (size_t i = first; frames->size > first + 1 && i < frames->size; i++) {
		struct ts_log_frame *frame = &frames->data[i];
		trim_before(frame);
		trim_after(frame);
		frame->joint.separator = TS_TEXT(" ");
	}
}

/* A line that the user's patterns match is theirs alone. */
static struct ts_error *read_unescaped(struct level *level)
{
	struct ts_log_state *state = level->finder->state;
	size_t first = level->finder->frames->size;
	uint64_t serial = state->serial;
	state->present_inner_line = level->joint.line;
	struct ts_error *err = read_by_patterns(level, false);
	bool is_matched = state->serial != serial;
	for (struct ts_text rest = level->text; rest.size && !err && !is_matched;)
		err = read_part(level, ts_log_next_part(&rest));
	keep_on_line(level->finder->frames, first);
	return err;
}

static bool may_hold_frame(const struct ts_frame_finder *finder, struct ts_text text)
{
	static const char *const marks[] = { "0x",   " pc ",   "{{{",	   " ip",    " ra: ",
					     "mepc", "o\\\":", "build-id", " r-xp ", NULL };
	return finder->matcher || ts_text_any(text, ts_holds, marks);
}

/* A value of JSON, or of NAME="VALUE". Other quotes may be those of a name or a path. */
static bool has_frame_in_string(const struct ts_frame_finder *finder, struct ts_text line)
{
	const char *end = ts_text_end(line), *quote;
	for (const char *at = line.data; at < end && (quote = memchr(at, '"', end - at));) {
		const char *before = quote;
		while (before > line.data && isblank((unsigned char)before[-1]))
			before--;
		at = quote + 1;
		if (before > line.data && (!before[-1] || !strchr(":,[{=", before[-1])))
			continue;
		while (at < end && *at != '"')
			at += *at == '\\' && at + 1 < end ? 2 : 1;
		if (at < end && may_hold_frame(finder, ts_text_between(quote, at)))
			return true;
		at += at < end;
	}
	return false;
}

static bool find_escaping(const struct ts_frame_finder *finder, struct ts_text line,
			  enum ts_escaping *ret)
{
	*ret = TS_ESCAPE_XML; /* Its attributes look like strings. */
	if (ts_text_starts_with(ts_text_trim(line), TS_TEXT("<")) &&
	    ts_find_escaped_line_end(*ret, line))
		return true;
	*ret = TS_ESCAPE_BACKSLASH;
	if (has_frame_in_string(finder, line))
		return true;
	for (*ret = 0; *ret < TS_ESCAPING_COUNT; ++*ret)
		if (ts_find_escaped_line_end(*ret, line))
			return true;
	return false;
}

/* Move the next inner line from @p rest to @p out, which has room. Returns what ended it: a line
 * end, the quote of a string, or nothing. */
static struct ts_text unescape_line(enum ts_escaping escaping, struct ts_text *rest,
				    struct ts_buffer *out)
{
	char mark = ts_escape_mark(escaping);
	int quote = escaping == TS_ESCAPE_BACKSLASH || escaping == TS_ESCAPE_XML ? '"' : mark;
	while (rest->size) {
		size_t plain = 0;
		while (plain < rest->size && rest->data[plain] != mark &&
		       rest->data[plain] != quote)
			plain++;
		ts_buffer_append(out, rest->data, plain);
		if (!(*rest = ts_text_skip(*rest, plain)).size)
			break;
		bool is_quote = *rest->data != mark;
		struct ts_unescaped next = ts_unescape_next(escaping, rest);
		if (is_quote)
			return TS_TEXT("\"");
		if (next.bytes[0] == '\n')
			return TS_TEXT("\n");
		if (next.bytes[0] == '\r') {
			struct ts_text after = *rest;
			if (!after.size || ts_unescape_next(escaping, &after).bytes[0] != '\n')
				return TS_TEXT("\r");
			*rest = after;
			return TS_TEXT("\r\n");
		}
		ts_buffer_append(out, next.bytes, next.size);
	}
	return TS_TEXT("");
}

static struct ts_error *read_level(struct level *level);

static struct ts_error *read_escaped(struct level *level, enum ts_escaping escaping)
{
	struct ts_frame_finder *finder = level->finder;
	struct ts_text following = finder->state->following;
	/* With room for the whole line, so that earlier frames' texts never move. */
	struct ts_buffer *out = &finder->unescaped[level->joint.depth];
	if (!out->size && !ts_buffer_reserve(out, finder->line_size))
		return &ts_enomem;
	struct level inner = { .finder = finder, .outer = level, .joint = level->joint };
	inner.joint.escapings[inner.joint.depth++] = escaping;
	inner.joint.separator = TS_TEXT("\n");
	struct ts_error *err = NULL;
	for (struct ts_text rest = level->text; rest.size && !err; inner.has_start = true) {
		inner.escaped = rest;
		inner.place = out->data + out->size;
		struct ts_text end = unescape_line(escaping, &rest, out);
		bool is_line_end = end.size && *end.data != '"';
		inner.text = ts_text_between(inner.place, out->data + out->size);
		inner.has_end = end.size;
		if (is_line_end)
			inner.joint.separator = end;
		finder->has_inner_lines |= inner.joint.line && inner.text.size;
		bool has_next = is_line_end && rest.size && *rest.data != '"';
		finder->state->following = has_next ? rest : following;
		if (inner.text.size >= strlen("EIP:"))
			err = read_level(&inner);
		inner.joint.line = is_line_end ? inner.joint.line + 1 : level->joint.line;
	}
	return err;
}

/* It calls itself, at most TS_MAX_ESCAPINGS deep. */
static struct ts_error *read_level(struct level *level)
{
	struct ts_frame_finder *finder = level->finder;
	enum ts_escaping escaping = TS_ESCAPE_BACKSLASH;
	bool is_escaped = level->joint.depth < TS_MAX_ESCAPINGS &&
			  find_escaping(finder, level->text, &escaping);
	struct ts_error *err;
	/* MongoDB's frames are made of strings, and its modules follow them. */
	if ((!is_escaped || escaping == TS_ESCAPE_BACKSLASH) &&
	    ts_parse_mongodb(finder->state, level->text, &(struct ts_log_frame){ 0 })) {
		err = ts_list_mongodb_modules(finder->state, level->text);
		return err ? err : read_unescaped(level);
	}
	if (!is_escaped)
		return read_unescaped(level);
	uint64_t serial = finder->state->serial;
	if ((err = read_escaped(level, escaping)) || finder->state->serial != serial)
		return err;
	/* A pattern may span several strings. */
	size_t first = finder->frames->size;
	finder->state->present_inner_line = level->joint.line;
	err = read_by_patterns(level, true);
	for (size_t i = first; i < finder->frames->size; i++) {
		struct ts_log_frame *frame = &finder->frames->data[i];
		frame->joint.escapings[frame->joint.depth++] = escaping;
		trim_before(frame);
		trim_after(frame);
		frame->joint.separator = TS_TEXT(" ");
	}
	return err;
}

/* A line of its own for each line of output, as docker writes. What is indented, or a string or a
 * list, is rather a part of a JSON document, in which it cannot stand twice. */
static bool is_record(const struct ts_frame_finder *finder, struct ts_text line)
{
	return !finder->has_inner_lines && line.size <= MAX_REPEATED_SIZE &&
	       !isblank((unsigned char)*line.data) && *line.data != '"' &&
	       !ts_text_starts_with(line, TS_TEXT("[\"")) &&
	       !ts_text_starts_with(line, TS_TEXT("[{"));
}

struct ts_error *ts_find_frames(struct ts_frame_finder *finder, struct ts_text line)
{
	for (size_t i = 0; i < TS_MAX_ESCAPINGS; i++)
		finder->unescaped[i].size = 0;
	finder->frames->size = 0;
	finder->line_size = line.size;
	finder->has_inner_lines = false;
	ts_log_next_line(finder->state);
	struct ts_error *err = read_level(&(struct level){
		.finder = finder, .text = line, .has_start = true, .has_end = true });
	struct ts_log_frame *frame = finder->frames->data;
	if (finder->frames->size == 1 && frame->joint.depth && is_record(finder, line)) {
		frame->joint.before = ts_text_between(line.data, frame->span.data);
		frame->joint.after = ts_text_between(ts_text_end(frame->span), ts_text_end(line));
		frame->joint.separator.size = 0;
	}
	return err;
}
