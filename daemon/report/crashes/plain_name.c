#include "daemon/report/crashes/plain_name.h"

#include "common/scan.h"
#include "daemon/report/order/functions.h"

enum {
	RUST_HASH_DIGITS = 16
};

static int is_word_byte(int c)
{
	return isalnum(c) || c == '_' || c == '$' || c >= 0x80;
}

static int is_operator_byte(int c)
{
	return c && strchr("+-*/%^&|~!=<>,", c);
}

/* Take all up to the bracket that closes the @p depth open ones. */
static void close_brackets(struct ts_text *rest, size_t depth)
{
	do {
		if (ts_scan(rest, TS_TEXT("->")) || !rest->size)
			continue;
		char c = *rest->data;
		*rest = ts_text_skip(*rest, 1);
		if (c == '<' || c == '(' || c == '[' || c == '{')
			depth++;
		else if (c == '>' || c == ')' || c == ']' || c == '}')
			depth--;
	} while (depth && rest->size);
}

/* Take what follows the word `operator`. In `operator<<int>`, the second `<` opens a template. */
static struct ts_text scan_operator(struct ts_text *rest)
{
	const char *start = rest->data;
	if (ts_scan(rest, TS_TEXT(" "))) {
		while (rest->size && *rest->data != '(' && *rest->data != '<')
			*rest = ts_text_skip(*rest, 1);
	} else if (!ts_scan(rest, TS_TEXT("()")) && !ts_scan(rest, TS_TEXT("[]"))) {
		struct ts_text signs = ts_scan_all(rest, is_operator_byte);
		if (signs.size > 1 && ts_text_end(signs)[-1] == '<' && rest->size &&
		    is_word_byte((unsigned char)*rest->data))
			*rest = (struct ts_text){ rest->data - 1, rest->size + 1 };
	}
	return ts_text_between(start, rest->data);
}

/* Compilers number lambdas, each in its own way, and Rust ends a name with a hash. */
static bool differs_by_build(struct ts_text word, struct ts_text rest)
{
	uint64_t number;
	if (ts_scan(&word, TS_TEXT("$_")))
		return ts_parse_decimal(word, &number);
	return !rest.size && ts_scan(&word, TS_TEXT("h")) && word.size == RUST_HASH_DIGITS &&
	       ts_parse_hex(word, &number);
}

static bool is_in_name(const struct ts_buffer *out)
{
	return out->size && out->data[out->size - 1] != ':' && out->data[out->size - 1] != '.';
}

static bool is_version(const struct ts_buffer *out, struct ts_text rest)
{
	return *rest.data == '@' && out->size;
}

/* A space ends the return type, unless parameters came before it: then qualifiers follow. */
static void scan_space(struct ts_buffer *out, struct ts_text *rest, bool has_parameters)
{
	if (ts_scan(rest, TS_TEXT(" as "))) { /* Rust's `<Type as Trait>::method` */
		close_brackets(rest, 1);
		return;
	}
	*rest = ts_text_skip(*rest, 1);
	if (!has_parameters && !ts_text_starts_with(*rest, TS_TEXT("[clone")) &&
	    !ts_text_starts_with(*rest, TS_TEXT("(.")) && !ts_text_starts_with(*rest, TS_TEXT("<")))
		out->size = 0;
	while (has_parameters && rest->size && *rest->data != ':')
		*rest = ts_text_skip(*rest, 1);
}

static void scan_sign(struct ts_buffer *out, struct ts_text *rest)
{
	const char c = *rest->data;
	if (!is_operator_byte(c) || c == '/' || c == '-' || c == '~')
		ts_buffer_char(out, c);
	*rest = ts_text_skip(*rest, 1);
}

void ts_plain_name(struct ts_buffer *out, struct ts_text name)
{
	out->size = 0;
	bool has_parameters = false;
	for (struct ts_text rest = name; rest.size && !is_version(out, rest);) {
		const char c = *rest.data;
		struct ts_text word = ts_scan_all(&rest, is_word_byte);
		if (word.size) {
			if (!differs_by_build(word, rest))
				ts_buffer_text(out, word);
			if (ts_text_equal(word, TS_TEXT("operator")))
				ts_buffer_text(out, scan_operator(&rest));
			has_parameters = false;
		} else if (ts_scan(&rest, TS_TEXT("::"))) {
			if (is_in_name(out))
				ts_buffer_string(out, "::");
		} else if (c == ' ') {
			scan_space(out, &rest, has_parameters);
		} else if (ts_scan(&rest, TS_TEXT("'"))) { /* `'lambda0'(int)` */
			ts_scan_field(&rest, '\'');
		} else if (!is_in_name(out) && ts_scan(&rest, TS_TEXT("(*"))) { /* Go's `(*T).f` */
			ts_buffer_text(out, ts_scan_all(&rest, is_word_byte));
			close_brackets(&rest, 1);
		} else if (c == '(' || c == '[' || c == '{' || (c == '<' && out->size)) {
			has_parameters =
				c == '(' && out->size &&
				!ts_text_starts_with(ts_buffer_view(out), TS_TEXT("decltype"));
			close_brackets(&rest, 0);
		} else {
			scan_sign(out, &rest);
		}
	}
	struct ts_text stem = ts_function_key_of(ts_buffer_view(out), TS_TEXT("")).stem;
	ts_text_cut_suffix(&stem, TS_TEXT("::"));
	out->size = stem.size;
	if (!out->size)
		ts_buffer_text(out, name);
}

struct ts_text ts_without_scope(struct ts_text name)
{
	const char *colons = ts_text_find_last(name, TS_TEXT("::"));
	return colons ? ts_text_between(colons + 2, ts_text_end(name)) : name;
}
