/** @file
 * Borrowed strings with a length, and the numbers and ids that users write in them. */
#ifndef TS_TEXT_H
#define TS_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/** Arbitrary bytes, not terminated. A zeroed one is empty. */
struct ts_text {
	const char *data;
	size_t size;
};

/** The first is for static tables, whose initializers must be constant. */
#define TS_TEXT_INIT(literal) { "" literal, sizeof(literal) - 1 }
#define TS_TEXT(literal) ((struct ts_text)TS_TEXT_INIT(literal))
/** The arguments of a `%.*s`. */
#define TS_TEXT_ARGS(text) (int)(text).size, (text).size ? (text).data : ""
/** The same for input quoted in a message, where a long line would bury the rest. */
#define TS_TEXT_EXCERPT(text)                                                                      \
	(int)((text).size < 60 ? (text).size : 60), (text).size ? (text).data : ""

static inline struct ts_text ts_text_of(const char *string)
{
	return (struct ts_text){ string, string ? strlen(string) : 0 };
}

static inline bool ts_text_equal(struct ts_text a, struct ts_text b)
{
	return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool ts_text_starts_with(struct ts_text text, struct ts_text prefix)
{
	return text.size >= prefix.size &&
	       ts_text_equal((struct ts_text){ text.data, prefix.size }, prefix);
}

/** In byte order: negative, zero or positive. */
static inline int ts_text_compare(struct ts_text a, struct ts_text b)
{
	size_t shared = a.size < b.size ? a.size : b.size;
	int order = shared ? memcmp(a.data, b.data, shared) : 0;
	return order ? order : (a.size > b.size) - (a.size < b.size);
}

/** Take @p suffix off @p text, and say whether it was there with something before it. */
static inline bool ts_text_cut_suffix(struct ts_text *text, struct ts_text suffix)
{
	if (text->size <= suffix.size ||
	    memcmp(text->data + text->size - suffix.size, suffix.data, suffix.size) != 0)
		return false;
	text->size -= suffix.size;
	return true;
}

/** @p text without its first @p count bytes, which it must have. */
static inline struct ts_text ts_text_skip(struct ts_text text, size_t count)
{
	return count ? (struct ts_text){ text.data + count, text.size - count } : text;
}

static inline bool ts_is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline struct ts_text ts_text_trim(struct ts_text text)
{
	while (text.size && ts_is_blank(text.data[0]))
		text = ts_text_skip(text, 1);
	while (text.size && ts_is_blank(text.data[text.size - 1]))
		text.size--;
	return text;
}

/** Take the next blank-separated word off @p rest. Empty at the end. */
static inline struct ts_text ts_text_next_word(struct ts_text *rest)
{
	struct ts_text text = *rest;
	while (text.size && ts_is_blank(text.data[0]))
		text = ts_text_skip(text, 1);
	size_t size = 0;
	while (size < text.size && !ts_is_blank(text.data[size]))
		size++;
	*rest = ts_text_skip(text, size);
	return (struct ts_text){ text.data, size };
}

/** The size of the line that begins @p text, without its end. Every reader's lines end with LF,
 * CRLF or CR, and the last may have no end. */
size_t ts_line_size(struct ts_text text);
/** Take the next line and its end off @p rest. */
struct ts_text ts_text_next_line(struct ts_text *rest);
/** The number of the line that holds @p position, from 1. */
uint64_t ts_line_number(struct ts_text text, size_t position);
/** What follows the last slash. */
struct ts_text ts_text_base_name(struct ts_text path);

/** The length of the UTF-8 character that starts @p text, or 0 if there is no valid one. */
size_t ts_utf8_length(struct ts_text text);

/* Each parser takes the whole of its text or fails, also on overflow. */

/** Hex digits of either case, with or without `0x`. */
bool ts_parse_hex(struct ts_text text, uint64_t *ret);
bool ts_parse_decimal(struct ts_text text, uint64_t *ret);
/** Bytes, as in `4096`, `512M` or `2G`. */
bool ts_parse_size(struct ts_text text, uint64_t *ret);
/** Nanoseconds from `250ms`, `1.5s` or `30d` (ns, us, ms, s, m, h, d). A bare number is seconds. */
bool ts_parse_duration(struct ts_text text, int64_t *ret);

/** Write @p size bytes as lower-case hex and a terminator. */
void ts_format_hex_bytes(const void *bytes, size_t size, char *ret);

#endif
