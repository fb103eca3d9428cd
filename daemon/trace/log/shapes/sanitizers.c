/* The numbered frames of sanitizers, LLVM's crash handler and Android, and sanitizers' summaries.
 */
#include "daemon/trace/log/shapes/parsers.h"

#define NO_NAME TS_TEXT("<null>")

enum {
	MAX_RETURN_TYPE_WORDS = 4,
};

static bool scan_build_id(struct ts_text *rest, struct ts_log_frame *frame)
{
	struct ts_text after = *rest;
	ts_scan_all(&after, isblank);
	if (!ts_scan(&after, TS_TEXT("(BuildId: ")))
		return false;
	frame->build_id = ts_scan_all(&after, isxdigit);
	if (!ts_scan(&after, TS_TEXT(")")))
		return false;
	*rest = after;
	return true;
}

/* The start of the brackets around a path that ends with @p before. The path, and a function's
 * name before it, may have brackets of their own. */
static const char *find_path_bracket(struct ts_text before)
{
	if (ts_text_starts_with(before, TS_TEXT("(")) &&
	    ts_starts_like_a_path(ts_text_skip(before, 1)))
		return before.data;
	const char *bracket = ts_text_find(before, TS_TEXT("<null> ("));
	if (bracket)
		return bracket + strlen("<null> ");
	bracket = ts_text_find(before, TS_TEXT(" (/"));
	return bracket ? bracket + 1 : ts_open_bracket(before);
}

/* Find "(PATH+0xADDRESS)", and the build-id after it, as the frame's tail. */
static bool find_tail(struct ts_text text, struct ts_log_frame *frame)
{
	const char *plus;
	struct ts_text rest = text;
	do {
		if (!(plus = ts_text_find(rest, TS_TEXT("+0x"))))
			return false;
		rest = ts_text_between(plus + 1, ts_text_end(text));
	} while (!ts_scan_hex(&rest, &frame->address) || !ts_scan(&rest, TS_TEXT(")")) ||
		 ts_text_starts_with(rest, TS_TEXT("/")));
	const char *bracket = find_path_bracket(ts_text_between(text.data, plus));
	if (!bracket)
		return false;
	/* A build-id that was cut short must not pass for none, which any file would match. */
	if (!scan_build_id(&rest, frame) && ts_text_starts_with(rest, TS_TEXT(" (B")))
		return false;
	frame->path = ts_text_between(bracket + 1, plus);
	frame->tail = ts_text_between(bracket, rest.data);
	return true;
}

bool ts_log_is_summary(struct ts_text line)
{
	return ts_scan_past(&line, TS_TEXT("SUMMARY: ")) &&
	       ts_text_find(line, TS_TEXT("Sanitizer: "));
}

/* The size of the name that begins @p text, up to a blank or a mark outside its brackets. */
static size_t word_size(struct ts_text text)
{
	size_t size = 0;
	for (size_t depth = 0; size < text.size; size++) {
		char c = text.data[size];
		if (c == '"' || c == '\033' || (!depth && (!c || strchr(" \t,;|')]}", c))))
			break;
		depth += c == '(' || c == '[' || c == '{' || c == '<';
		depth -= depth && (c == ')' || c == ']' || c == '}' || c == '>');
	}
	return size;
}

static int is_in_identifier(int c)
{
	return isalnum(c) || (c && strchr("_:*&-", c));
}

/* Whether @p rest, which follows a blank, goes on with a name of C++, as after a return type. */
static bool continues_name(struct ts_text rest)
{
	for (int i = 0; i < MAX_RETURN_TYPE_WORDS && rest.size; i++) {
		struct ts_text word = ts_text_next_word(&rest), after = word;
		ts_scan_all(&after, is_in_identifier);
		if (after.size == word.size)
			return false;
		if (ts_scan(&after, TS_TEXT("<")) || ts_scan(&after, TS_TEXT("(")))
			return true;
		if (!i && ts_text_equal(word, TS_TEXT("const")))
			return true;
	}
	return false;
}

/* Nothing marks the end of a summary's function, and other text may follow. False if the end
 * cannot be told. */
static bool find_function(struct ts_text text, struct ts_text *ret)
{
	*ret = (struct ts_text){ text.data, word_size(text) };
	struct ts_text rest = ts_text_skip(text, ret->size), signature = text;
	if (!rest.size || !(ts_text_find(*ret, TS_TEXT("operator")) ||
			    (ts_scan(&rest, TS_TEXT(" ")) && continues_name(rest))))
		return true;
	*ret = text;
	ts_text_cut_suffix(&signature, TS_TEXT(" const"));
	const char *arguments =
		ts_text_cut_suffix(&signature, TS_TEXT(")")) ? ts_open_bracket(signature) : NULL;
	return arguments && !ts_text_find(ts_text_between(text.data, arguments), TS_TEXT(") "));
}

bool ts_parse_summary(const struct ts_log_state *state, struct ts_text line,
		      struct ts_log_frame *frame)
{
	(void)state;
	const char *start = ts_text_find(line, TS_TEXT("Sanitizer: "));
	if (!start || !find_tail(ts_text_between(start, ts_text_end(line)), frame))
		return false;
	struct ts_text rest = ts_text_between(ts_text_end(frame->tail), ts_text_end(line));
	if (ts_scan(&rest, TS_TEXT(" in "))) {
		if (!find_function(ts_trim_end(rest), &frame->function))
			return false;
	} else if (!ts_trim_end(rest).size) {
		ts_scan(&rest, TS_TEXT(" "));
	}
	frame->span = ts_text_between(frame->tail.data, rest.data + frame->function.size);
	return true;
}

bool ts_parse_global(const struct ts_log_state *state, struct ts_text line,
		     struct ts_log_frame *frame)
{
	(void)state;
	const char *name = ts_text_find(line, TS_TEXT("global '<null>'"));
	if (!name)
		return false;
	frame->span = (struct ts_text){ name + strlen("global '"), NO_NAME.size };
	return find_tail(ts_text_between(ts_text_end(frame->span), ts_text_end(line)), frame) &&
	       !ts_text_starts_with(frame->path, TS_TEXT("<null>"));
}

/* LLVM's crash handler writes frames like a sanitizer's, but with return addresses. It pads them
 * to a pointer's width, and then has one blank where a sanitizer has two, or "in". */
static bool is_of_llvm_handler(struct ts_text lead, struct ts_text rest)
{
	bool is_padded =
		lead.size == strlen(" 0x") + 8 ||
		(lead.size == strlen(" 0x") + 16 && ts_text_starts_with(lead, TS_TEXT(" 0x0")));
	return is_padded && ts_scan(&rest, TS_TEXT(" ")) && !ts_scan_blanks(&rest) &&
	       !ts_text_starts_with(rest, TS_TEXT("in "));
}

/* @p rest follows "#N 0xADDRESS". */
static bool parse_sanitizer(struct ts_text rest, struct ts_log_frame *frame)
{
	bool is_of_llvm = is_of_llvm_handler(frame->lead, rest);
	if (is_of_llvm)
		ts_log_set_shape(frame, TS_LOG_LLVM);
	bool is_named = ts_scan(&rest, TS_TEXT(" in "));
	ts_scan_blanks(&rest);
	if (!is_named && ts_text_starts_with(rest, TS_TEXT("(<unknown module>)"))) {
		frame->tail = (struct ts_text){ rest.data, 0 };
		return true;
	}
	if (!find_tail(rest, frame) || ts_has_place(ts_text_between(rest.data, frame->tail.data))) {
		frame->style = TS_LOG_FINISHED;
		ts_log_finish(frame, ts_trim_end(rest));
		return is_named || ts_text_starts_with(rest, TS_TEXT("(")) ||
		       (is_of_llvm && ts_has_place(rest));
	}
	frame->function = ts_trim_end(ts_text_between(rest.data, frame->tail.data));
	return is_named || is_of_llvm || !frame->function.size;
}

/* @p rest follows "#N ". */
static bool parse_thread_sanitizer(struct ts_text rest, struct ts_log_frame *frame)
{
	if (!rest.size || ts_is_blank(rest.data[0]))
		return false;
	if (!find_tail(rest, frame)) {
		frame->style = TS_LOG_FINISHED;
		ts_log_finish(frame, (struct ts_text){ 0 });
		return ts_text_starts_with(rest, NO_NAME);
	}
	/* A frame of glibc's, after a number that a program or docker has put before it. */
	struct ts_text after = ts_text_between(ts_text_end(frame->tail), ts_text_end(rest));
	if (ts_text_starts_with(ts_text_trim(after), TS_TEXT("[0x")))
		return false;
	struct ts_text names = ts_trim_end(ts_text_between(rest.data, frame->tail.data));
	if (!ts_text_cut_suffix(&names, TS_TEXT(" <null>"))) {
		frame->style = TS_LOG_FINISHED;
		ts_log_finish(frame, names);
		return true;
	}
	ts_log_set_shape(frame, TS_LOG_THREAD_SANITIZER);
	if (!ts_text_equal(names, NO_NAME))
		frame->function = names;
	return true;
}

static bool scan_container_offset(struct ts_text *rest, struct ts_log_frame *frame)
{
	struct ts_text after = *rest;
	if (!ts_scan(&after, TS_TEXT("(offset ")) ||
	    !ts_scan_hex(&after, &frame->container_offset) || !ts_scan(&after, TS_TEXT(")")))
		return false;
	ts_scan_all(&after, isblank);
	*rest = after;
	return true;
}

/* Take the last "(...)" off an Android frame, and note what it says. */
static bool cut_android_part(struct ts_text *rest, struct ts_log_frame *frame)
{
	struct ts_text inside = *rest;
	if (!ts_text_cut_suffix(&inside, TS_TEXT(")")))
		return false;
	const char *bracket = ts_open_bracket(inside);
	if (!bracket || bracket == rest->data || bracket[-1] != ' ')
		return false;
	struct ts_text part = ts_text_between(bracket, ts_text_end(*rest));
	if (!scan_container_offset(&part, frame) && !ts_text_equal(part, TS_TEXT("(deleted)"))) {
		if (frame->function.size)
			return false;
		frame->function = ts_text_between(bracket + 1, ts_text_end(inside));
		const char *plus = memrchr(frame->function.data, '+', frame->function.size);
		if (plus && ts_parse_decimal(ts_text_between(plus + 1, ts_text_end(inside)),
					     &frame->function_offset))
			frame->function.size = plus - frame->function.data;
	}
	*rest = ts_trim_end(ts_text_between(rest->data, bracket));
	return true;
}

/* @p rest follows "#N pc ". The span is empty: names go in after the address. */
static bool parse_android(struct ts_text rest, struct ts_log_frame *frame)
{
	ts_scan(&rest, TS_TEXT("0x")); /* As the Play Console shows it. */
	struct ts_text digits = ts_scan_all(&rest, isxdigit);
	ts_log_set_shape(frame, TS_LOG_ANDROID);
	frame->span = (struct ts_text){ rest.data, 0 };
	if (digits.size < 8 || !ts_parse_hex(digits, &frame->address) || !ts_scan_blanks(&rest) ||
	    ts_text_starts_with(rest, TS_TEXT("in ")))
		return false;
	scan_container_offset(&rest, frame);
	const char *id = ts_text_find_last(rest, TS_TEXT(" (BuildId:"));
	struct ts_text after = { ts_text_end(ts_trim_end(rest)), 0 };
	if (id) {
		after = ts_text_between(id, ts_text_end(rest));
		if (!scan_build_id(&after, frame))
			return false;
		rest.size = id - rest.data;
	}
	frame->extent = ts_text_between(frame->extent.data, after.data);
	for (rest = ts_trim_end(rest); cut_android_part(&rest, frame);)
		continue;
	if (!ts_text_starts_with(rest, TS_TEXT("<")))
		frame->path = rest;
	return rest.size;
}

/* Find the last "#N ", since a prefix may have one too. Returns what follows the digits. */
static bool find_number(struct ts_text line, struct ts_log_frame *frame, struct ts_text *rest)
{
	for (size_t size = line.size; size;) {
		const char *mark = memrchr(line.data, '#', size);
		if (!mark)
			break;
		size = mark - line.data;
		*rest = ts_text_skip(line, size + 1);
		frame->span = ts_scan_all(rest, isdigit);
		/* A folder may be called "job #7 (linux)". */
		bool is_in_path = size > 1 && mark[-1] == ' ' && isalpha((unsigned char)mark[-2]) &&
				  !ts_text_starts_with(*rest, TS_TEXT(" 0x")) &&
				  !ts_text_starts_with(*rest, TS_TEXT(" pc ")) &&
				  !ts_text_starts_with(*rest, TS_TEXT(" <null>"));
		if (!is_in_path && ts_text_starts_with(*rest, TS_TEXT(" ")) &&
		    frame->span.size <= TS_MAX_FRAME_DIGITS &&
		    ts_parse_decimal(frame->span, &frame->number))
			return true;
	}
	return false;
}

bool ts_parse_sanitizer(const struct ts_log_state *state, struct ts_text line,
			struct ts_log_frame *frame)
{
	(void)state;
	struct ts_text rest;
	if (!find_number(line, frame, &rest))
		return false;
	frame->extent.data = frame->span.data - 1;
	if (ts_scan(&rest, TS_TEXT(" pc ")) || ts_scan(&rest, TS_TEXT("  pc ")))
		return parse_android(rest, frame);
	frame->lead = (struct ts_text){ rest.data, 0 };
	rest = ts_text_skip(rest, 1);
	bool has_address = ts_scan_hex(&rest, &frame->runtime_address);
	if (has_address)
		frame->lead.size = rest.data - frame->lead.data;
	if (!(has_address ? parse_sanitizer(rest, frame) : parse_thread_sanitizer(rest, frame)))
		return false;
	if (frame->style != TS_LOG_FINISHED)
		frame->span = ts_text_between(frame->span.data, ts_text_end(frame->tail));
	frame->extent = ts_text_between(frame->extent.data, ts_text_end(frame->span));
	if (ts_text_starts_with(frame->path, TS_TEXT("<")))
		frame->path = (struct ts_text){ 0 };
	return true;
}
