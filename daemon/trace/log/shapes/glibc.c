/* The frames of glibc's backtrace_symbols(), and what Ceph makes of them. */
#include <limits.h>

#include "common/cues.h"
#include "daemon/trace/log/shapes/parsers.h"

enum {
	/* No linker puts the code of a fixed executable lower, while the index of `a[0x10]` is. */
	LOWEST_FIXED_ADDRESS = 0x8000,
	USUAL_FIXED_ADDRESS = 0x200000,
	MAX_TITLE_SIZE = 256,
};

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
		if ((starts_word || strchr(":|'`\"", previous)) && ts_starts_like_a_path(path))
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
	const char *bracket =
		ts_text_cut_suffix(&text, TS_TEXT(")")) ? ts_open_bracket(text) : NULL;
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

static int is_in_word(int c)
{
	return c > ' ' && c != '"';
}

/* Take the last word off @p text, and the blanks before it. */
static struct ts_text cut_word(struct ts_text *text)
{
	struct ts_text word = ts_cut_all(text, is_in_word);
	ts_cut_all(text, isblank);
	return word;
}

/* "PROGRAM HOST:PORT [cluster]". Redis's children put their task in place of the program. */
static struct ts_text find_redis_program(struct ts_text text)
{
	static const char *const modes[] = { "[cluster]", "[sentinel]", NULL };
	static const char *const children[] = { "redis-rdb-", "redis-aof-", NULL };
	struct ts_text address = cut_word(&text);
	if (ts_text_any(address, ts_text_equal, modes))
		address = cut_word(&text);
	struct ts_text host = address;
	if (!ts_text_starts_with(address, TS_TEXT("unixsocket:")) &&
	    !(ts_cut_all(&host, isdigit).size && ts_text_cut_suffix(&host, TS_TEXT(":")) &&
	      !memchr(host.data, '/', host.size)))
		return (struct ts_text){ 0 };
	struct ts_text program = find_final_path(text);
	return ts_text_any(program, ts_text_starts_with, children) ? TS_TEXT("redis-server")
								   : program;
}

static int is_in_program_name(int c)
{
	return isalnum(c) || (c && strchr("_-./", c));
}

/* Whether a title may begin with @p word, as with "postgres:". */
static bool may_begin_title(struct ts_text word)
{
	static const char *const labels[] = { "error", "warning", "warn",      "info",	 "debug",
					      "fatal", "trace",	  "backtrace", "bt",	 "stack",
					      "frame", "stderr",  "stdout",    "kernel", NULL };
	if (!ts_text_cut_suffix(&word, TS_TEXT(":")) || ts_text_any(word, ts_text_equal, labels) ||
	    !(islower((unsigned char)*word.data) || ts_starts_like_a_path(word)))
		return false;
	ts_scan_all(&word, is_in_program_name);
	return !word.size;
}

/* "PROGRAM: TASK", as PostgreSQL and nginx have it. A log's prefix and a program's bare name look
 * the same, so all is kept for the rule of binding. @p path is what passes for a path. */
static struct ts_text find_title(struct ts_text text, struct ts_text path)
{
	struct ts_text rest = text, title = { 0 };
	if (ts_starts_like_a_path(path) || ts_text_find(path, TS_TEXT(".so")))
		return title;
	ts_cut_all(&rest, isblank);
	while (rest.size && text.size - rest.size < MAX_TITLE_SIZE) {
		struct ts_text word = cut_word(&rest);
		/* Whatever PostgreSQL does, the module stays the same. */
		if (ts_text_equal(word, TS_TEXT("postgres:")) &&
		    ts_text_end(word) < ts_text_end(text))
			return (struct ts_text){ word.data, word.size - 1 };
		if (!word.size || ts_ends_with(word, TS_TEXT("]:")))
			break;
		if (!title.size && may_begin_title(word) &&
		    ts_text_end(word) < ts_text_end(ts_trim_end(text)))
			title = ts_trim_end(ts_text_between(word.data, ts_text_end(text)));
	}
	return title;
}

/* Where glibc prints the program's path, it prints the process's title once that is set. */
static struct ts_text find_module(struct ts_text text, struct ts_text path)
{
	struct ts_text program = find_redis_program(text);
	if (!program.size)
		program = find_title(text, path);
	return program.size ? program : path;
}

/* Find the last "[0xADDRESS]", and return the text around it. */
static bool find_address(struct ts_text line, struct ts_log_frame *frame, struct ts_text *before,
			 struct ts_text *rest)
{
	const char *bracket = ts_text_find_last(line, TS_TEXT("[0x"));
	if (!bracket)
		return false;
	*before = ts_text_between(line.data, bracket);
	*rest = ts_text_between(bracket + 1, ts_text_end(line));
	if (!ts_scan_hex(rest, &frame->runtime_address) || !ts_scan(rest, TS_TEXT("]")))
		return false;
	frame->address = frame->runtime_address;
	return true;
}

/* Ceph's "N: ". */
static bool cut_number(struct ts_text *before, struct ts_log_frame *frame)
{
	return ts_text_cut_suffix(before, TS_TEXT(": ")) && ts_log_cut_number(before, frame);
}

bool ts_parse_glibc(const struct ts_log_state *state, struct ts_text line,
		    struct ts_log_frame *frame)
{
	(void)state;
	struct ts_text before, rest;
	if (!find_address(line, frame, &before, &rest))
		return false;
	bool has_brackets = cut_glibc_brackets(&before, frame);
	struct ts_text path = find_final_path(before);
	frame->path = has_brackets ? find_module(before, path) : path;
	if (!frame->path.size || ts_is_blank(ts_text_end(frame->path)[-1]))
		return false;
	if (frame->symbol.size)
		frame->origin = TS_FROM_SYMBOL;
	ts_log_end_at(frame, path.size ? path.data : ts_text_end(before), rest);
	before.size = frame->extent.data - before.data;
	cut_number(&before, frame);
	if (has_brackets)
		return true;
	bool has_folder = memchr(frame->path.data, '/', frame->path.size);
	return (!ts_trim_end(rest).size || ts_starts_like_a_path(frame->path)) &&
	       frame->address >= (has_folder ? LOWEST_FIXED_ADDRESS : USUAL_FIXED_ADDRESS);
}

/* In a static program, glibc knows no file. */
bool ts_parse_static_glibc(const struct ts_log_state *state, struct ts_text line,
			   struct ts_log_frame *frame)
{
	struct ts_text before, rest;
	if (!find_address(line, frame, &before, &rest) || frame->address < TS_LOWEST_BARE_ADDRESS ||
	    !ts_is_log_prefix(before))
		return false;
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	frame->is_doubtful = !ts_log_is_titled(state, frame);
	ts_log_end_at(frame, ts_text_end(before), rest);
	cut_number(&before, frame);
	return frame->is_finished || !ts_trim_end(rest).size;
}

/* Ceph drops the module of a frame whose name it can demangle. Old versions write no name as "()".
 */
bool ts_parse_ceph(const struct ts_log_state *state, struct ts_text line,
		   struct ts_log_frame *frame)
{
	(void)state;
	struct ts_text before, rest;
	if (!find_address(line, frame, &before, &rest) ||
	    !ts_text_cut_suffix(&before, TS_TEXT(") ")))
		return false;
	const char *bracket = ts_open_bracket(before);
	const char *plus = ts_text_find_last(before, TS_TEXT("+0x"));
	uint64_t offset;
	if (!bracket || !plus || plus <= bracket + 1 ||
	    !ts_parse_hex(ts_text_between(plus + 1, ts_text_end(before)), &offset))
		return false;
	struct ts_text name = ts_text_between(bracket + 1, plus);
	bool is_named = !ts_text_equal(name, TS_TEXT("()"));
	before.size = bracket - before.data;
	/* In its JSON, each frame is a string without a number. */
	bool has_module = before.size && !cut_number(&before, frame);
	if (has_module) {
		if (!ts_text_cut_suffix(&before, TS_TEXT(" ")))
			return false;
		frame->path = ts_cut_all(&before, is_in_word);
		if (!cut_number(&before, frame))
			return false;
	} else {
		frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	}
	if (is_named)
		frame->function = frame->symbol = name;
	if (is_named || has_module) {
		frame->origin = is_named ? TS_FROM_SYMBOL : TS_FROM_LINK;
		frame->address = offset;
	}
	ts_log_end_at(frame, ts_text_end(before), rest);
	return true;
}
