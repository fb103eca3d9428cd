#include "daemon/trace/log/frames.h"

#include <limits.h>

#include "common/cues.h"
#include "common/scan.h"

#define NO_NAME TS_TEXT("<null>")

enum {
	MAX_NUMBER_DIGITS = 9,
	MAX_RETURN_TYPE_WORDS = 4,
	/* No linker puts the code of a fixed executable lower, while the index of `a[0x10]` is. */
	LOWEST_FIXED_ADDRESS = 0x8000,
	USUAL_FIXED_ADDRESS = 0x200000,
};

static bool starts_like_a_path(struct ts_text text)
{
	return ts_scan(&text, TS_TEXT("/")) || ts_scan(&text, TS_TEXT("./")) ||
	       ts_scan(&text, TS_TEXT("../"));
}

/* A web page or a chat keeps a run of blanks by making some of them no-break spaces. */
static bool scan_blanks(struct ts_text *rest)
{
	size_t size = rest->size;
	while (ts_scan_all(rest, isblank).size || ts_scan(rest, TS_TEXT("\xc2\xa0")))
		continue;
	return rest->size < size;
}

/* Without the blanks and colour codes at its end. */
static struct ts_text trim_end(struct ts_text text)
{
	for (size_t size = 1; text.size && size; text.size -= size)
		size = ts_is_blank(text.data[text.size - 1]) ? 1 : ts_final_colour_size(text);
	return text;
}

/* The bracket that is still open at the end of @p text, or NULL. */
static const char *open_bracket(struct ts_text text)
{
	size_t depth = 0;
	for (size_t i = text.size; i--;) {
		depth += text.data[i] == ')';
		if (text.data[i] == '(' && !depth--)
			return text.data + i;
	}
	return NULL;
}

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
	    starts_like_a_path(ts_text_skip(before, 1)))
		return before.data;
	const char *bracket = ts_text_find(before, TS_TEXT("<null> ("));
	if (bracket)
		return bracket + strlen("<null> ");
	bracket = ts_text_find(before, TS_TEXT(" (/"));
	return bracket ? bracket + 1 : open_bracket(before);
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
		ts_text_cut_suffix(&signature, TS_TEXT(")")) ? open_bracket(signature) : NULL;
	return arguments && !ts_text_find(ts_text_between(text.data, arguments), TS_TEXT(") "));
}

static bool parse_summary(struct ts_text line, struct ts_log_frame *frame)
{
	const char *start = ts_text_find(line, TS_TEXT("Sanitizer: "));
	if (!start || !find_tail(ts_text_between(start, ts_text_end(line)), frame))
		return false;
	frame->style = TS_LOG_SUMMARY;
	struct ts_text rest = ts_text_between(ts_text_end(frame->tail), ts_text_end(line));
	if (ts_scan(&rest, TS_TEXT(" in "))) {
		if (!find_function(trim_end(rest), &frame->function))
			return false;
	} else if (!trim_end(rest).size) {
		ts_scan(&rest, TS_TEXT(" "));
	}
	frame->span = ts_text_between(frame->tail.data, rest.data + frame->function.size);
	return true;
}

static bool parse_global(struct ts_text line, struct ts_log_frame *frame)
{
	const char *name = ts_text_find(line, TS_TEXT("global '<null>'"));
	if (!name)
		return false;
	frame->style = TS_LOG_DATA;
	frame->span = (struct ts_text){ name + strlen("global '"), NO_NAME.size };
	return find_tail(ts_text_between(ts_text_end(frame->span), ts_text_end(line)), frame) &&
	       !ts_text_starts_with(frame->path, TS_TEXT("<null>"));
}

/* The function in "FUNCTION FILE:LINE". */
static struct ts_text without_place(struct ts_text text)
{
	const char *place = ts_text_find(text, TS_TEXT(" /"));
	if (!place)
		place = ts_text_find_last(text, TS_TEXT(" "));
	return place ? ts_text_between(text.data, place) : text;
}

/* Whether a line's number stands in it, as none does in the name of a symbol. */
static bool has_place(struct ts_text text)
{
	for (size_t i = 1; i < text.size; i++)
		if (text.data[i - 1] == ':' && isdigit((unsigned char)text.data[i]))
			return true;
	return false;
}

/* LLVM's crash handler writes frames like a sanitizer's, but with return addresses. It pads them
 * to a pointer's width, and then has one blank where a sanitizer has two, or "in". */
static bool is_of_llvm_handler(struct ts_text lead, struct ts_text rest)
{
	bool is_padded =
		lead.size == strlen(" 0x") + 8 ||
		(lead.size == strlen(" 0x") + 16 && ts_text_starts_with(lead, TS_TEXT(" 0x0")));
	return is_padded && ts_scan(&rest, TS_TEXT(" ")) && !scan_blanks(&rest) &&
	       !ts_text_starts_with(rest, TS_TEXT("in "));
}

/* @p rest follows "#N 0xADDRESS". */
static bool parse_sanitizer(struct ts_text rest, struct ts_log_frame *frame)
{
	frame->style = TS_LOG_SANITIZER;
	frame->is_return_address = is_of_llvm_handler(frame->lead, rest);
	bool is_named = ts_scan(&rest, TS_TEXT(" in "));
	scan_blanks(&rest);
	if (!is_named && ts_text_starts_with(rest, TS_TEXT("(<unknown module>)"))) {
		frame->tail = (struct ts_text){ rest.data, 0 };
		return true;
	}
	if (!find_tail(rest, frame) || has_place(ts_text_between(rest.data, frame->tail.data))) {
		frame->style = TS_LOG_FINISHED;
		frame->function = without_place(trim_end(rest));
		return is_named || ts_text_starts_with(rest, TS_TEXT("(")) ||
		       (frame->is_return_address && has_place(rest));
	}
	frame->function = trim_end(ts_text_between(rest.data, frame->tail.data));
	return is_named || frame->is_return_address || !frame->function.size;
}

/* @p rest follows "#N ". */
static bool parse_thread_sanitizer(struct ts_text rest, struct ts_log_frame *frame)
{
	if (!rest.size || ts_is_blank(rest.data[0]))
		return false;
	if (!find_tail(rest, frame)) {
		frame->style = TS_LOG_FINISHED;
		return ts_text_starts_with(rest, NO_NAME);
	}
	/* A frame of glibc's, after a number that a program or docker has put before it. */
	struct ts_text after = ts_text_between(ts_text_end(frame->tail), ts_text_end(rest));
	if (ts_text_starts_with(ts_text_trim(after), TS_TEXT("[0x")))
		return false;
	struct ts_text names = trim_end(ts_text_between(rest.data, frame->tail.data));
	if (!ts_text_cut_suffix(&names, TS_TEXT(" <null>"))) {
		frame->style = TS_LOG_FINISHED;
		frame->function = without_place(names);
		return true;
	}
	frame->style = TS_LOG_THREAD_SANITIZER;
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
	const char *bracket = open_bracket(inside);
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
	*rest = trim_end(ts_text_between(rest->data, bracket));
	return true;
}

/* @p rest follows "#N pc ". The span is empty: names go in after the address. */
static bool parse_android(struct ts_text rest, struct ts_log_frame *frame)
{
	ts_scan(&rest, TS_TEXT("0x")); /* As the Play Console shows it. */
	struct ts_text digits = ts_scan_all(&rest, isxdigit);
	frame->style = TS_LOG_ANDROID;
	frame->span = (struct ts_text){ rest.data, 0 };
	if (digits.size < 8 || !ts_parse_hex(digits, &frame->address) || !scan_blanks(&rest) ||
	    ts_text_starts_with(rest, TS_TEXT("in ")))
		return false;
	scan_container_offset(&rest, frame);
	const char *id = ts_text_find_last(rest, TS_TEXT(" (BuildId:"));
	struct ts_text after = { ts_text_end(trim_end(rest)), 0 };
	if (id) {
		after = ts_text_between(id, ts_text_end(rest));
		if (!scan_build_id(&after, frame))
			return false;
		rest.size = id - rest.data;
	}
	frame->extent = ts_text_between(frame->extent.data, after.data);
	for (rest = trim_end(rest); cut_android_part(&rest, frame);)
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
		    frame->span.size <= MAX_NUMBER_DIGITS &&
		    ts_parse_decimal(frame->span, &frame->number))
			return true;
	}
	return false;
}

static bool parse_numbered(struct ts_text line, struct ts_log_frame *frame)
{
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
	if (frame->style == TS_LOG_FINISHED || ts_text_starts_with(frame->path, TS_TEXT("<")))
		frame->path = (struct ts_text){ 0 };
	return true;
}

/* glibc does not mark the start of a path, which may hold blanks. It is the nearest word that
 * starts like one, unless the end of a prefix comes first; then it is the last word. */
static struct ts_text find_final_path(struct ts_text text)
{
	struct ts_text last_word = { 0 };
	for (size_t size = 1; size <= text.size && size <= PATH_MAX; size++) {
		size_t start = text.size - size;
		struct ts_text before = { text.data, start }, path = ts_text_skip(text, start);
		unsigned char previous = start ? (unsigned char)text.data[start - 1] : 0;
		bool ends_prefix =
			previous < ' ' ||
			(previous == '"' &&
			 (start < 2 || !isalnum((unsigned char)text.data[start - 2]))) ||
			ts_final_colour_size(before) ||
			(previous == ' ' && start > 1 && strchr(":| ", text.data[start - 2]));
		bool starts_word = ends_prefix || previous == ' ';
		if ((starts_word || strchr(":|'`\"", previous)) && starts_like_a_path(path))
			return path;
		if (starts_word && !last_word.size)
			last_word = path;
		if (ends_prefix)
			break;
	}
	return last_word;
}

/* Take "(SYMBOL+0xOFFSET)", "(SYMBOL+0)", "(+0xADDRESS)" or "()" off the end of @p before. */
static bool cut_glibc_brackets(struct ts_text *before, struct ts_log_frame *frame)
{
	struct ts_text text = *before;
	ts_text_cut_suffix(&text, TS_TEXT(" "));
	const char *bracket = ts_text_cut_suffix(&text, TS_TEXT(")")) ? open_bracket(text) : NULL;
	if (!bracket)
		return false;
	struct ts_text inside = ts_text_between(bracket + 1, ts_text_end(text));
	if (ts_text_cut_suffix(&inside, TS_TEXT("+0"))) {
		frame->address = 0;
		frame->function = frame->symbol = inside;
	} else if (inside.size) {
		const char *sign = ts_text_find_last(inside, TS_TEXT("+0x"));
		if (!sign ||
		    !ts_parse_hex(ts_text_between(sign + 1, ts_text_end(inside)), &frame->address))
			return false;
		frame->function = frame->symbol = ts_text_between(inside.data, sign);
	}
	before->size = bracket - before->data;
	return true;
}

/* The span is empty: names go in after the frame. */
static bool parse_glibc(struct ts_text line, struct ts_log_frame *frame)
{
	const char *bracket = ts_text_find_last(line, TS_TEXT("[0x"));
	if (!bracket)
		return false;
	struct ts_text before = ts_text_between(line.data, bracket);
	struct ts_text rest = ts_text_between(bracket + 1, ts_text_end(line));
	if (!ts_scan_hex(&rest, &frame->runtime_address) || !ts_scan(&rest, TS_TEXT("]")) ||
	    ts_text_starts_with(rest, TS_TEXT(" in ")))
		return false;
	frame->style = TS_LOG_GLIBC;
	frame->span = (struct ts_text){ rest.data, 0 };
	frame->is_return_address = true;
	frame->address = frame->runtime_address;
	bool has_brackets = cut_glibc_brackets(&before, frame);
	frame->path = find_final_path(before);
	if (!frame->path.size || ts_is_blank(ts_text_end(frame->path)[-1]))
		return false;
	frame->extent = ts_text_between(frame->path.data, rest.data);
	if (has_brackets)
		return true;
	bool has_folder = memchr(frame->path.data, '/', frame->path.size);
	return (!trim_end(rest).size || starts_like_a_path(frame->path)) &&
	       frame->address >= (has_folder ? LOWEST_FIXED_ADDRESS : USUAL_FIXED_ADDRESS);
}

bool ts_log_parse_frame(struct ts_text line, struct ts_log_frame *ret)
{
	static bool (*const parsers[])(struct ts_text, struct ts_log_frame *) = { parse_global,
										  parse_numbered,
										  parse_glibc };
	*ret = (struct ts_log_frame){ 0 };
	if (ts_log_is_summary(line))
		return parse_summary(line, ret);
	for (size_t i = 0; i < TS_ARRAY_SIZE(parsers); i++) {
		if (parsers[i](line, ret))
			return true;
		*ret = (struct ts_log_frame){ 0 };
	}
	return false;
}
