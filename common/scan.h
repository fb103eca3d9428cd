/** @file
 * Small steps through a line of text. Each that fails leaves its text as it was. */
#ifndef TS_SCAN_H
#define TS_SCAN_H

#include <ctype.h>
#include <strings.h>

#include "common/text.h"

static inline const char *ts_text_end(struct ts_text text)
{
	return text.data + text.size;
}

static inline struct ts_text ts_text_between(const char *start, const char *end)
{
	return (struct ts_text){ start, end - start };
}

static inline const char *ts_text_find(struct ts_text text, struct ts_text wanted)
{
	/* memmem() first builds a table, which costs more than searching a line. */
	const char *at;
	for (int tries = 0; tries < 8; tries++) {
		if (!text.size || !(at = memchr(text.data, wanted.data[0], text.size)))
			return NULL;
		text = ts_text_between(at, ts_text_end(text));
		if (ts_text_starts_with(text, wanted))
			return at;
		text = ts_text_skip(text, 1);
	}
	return memmem(text.data, text.size, wanted.data, wanted.size);
}

static inline const char *ts_text_find_last(struct ts_text text, struct ts_text wanted)
{
	const char *at;
	for (size_t size = text.size; size && (at = memrchr(text.data, wanted.data[0], size));) {
		size = at - text.data;
		if (ts_text_starts_with(ts_text_skip(text, size), wanted))
			return at;
	}
	return NULL;
}

static inline bool ts_scan(struct ts_text *rest, struct ts_text literal)
{
	if (!ts_text_starts_with(*rest, literal))
		return false;
	*rest = ts_text_skip(*rest, literal.size);
	return true;
}

/** Take all up to the end of the first @p mark. */
static inline bool ts_scan_past(struct ts_text *rest, struct ts_text mark)
{
	const char *found = ts_text_find(*rest, mark);
	if (found)
		*rest = ts_text_between(found + mark.size, ts_text_end(*rest));
	return found;
}

/** Whether @p text is @p word, in either case. */
static inline bool ts_text_is_word(struct ts_text text, const char *word)
{
	return text.size == strlen(word) &&
	       (!text.size || strncasecmp(text.data, word, text.size) == 0);
}

/** Take the bytes that pass @p test, which is one of ctype.h's. */
static inline struct ts_text ts_scan_all(struct ts_text *rest, int (*test)(int))
{
	struct ts_text taken = { rest->data, 0 };
	while (taken.size < rest->size && test((unsigned char)rest->data[taken.size]))
		taken.size++;
	*rest = ts_text_skip(*rest, taken.size);
	return taken;
}

/** Take the text before the first @p mark, or all if there is none, and the mark. */
static inline struct ts_text ts_scan_field(struct ts_text *rest, char mark)
{
	const char *end = rest->size ? memchr(rest->data, mark, rest->size) : NULL;
	struct ts_text field = end ? ts_text_between(rest->data, end) : *rest;
	*rest = ts_text_skip(ts_text_skip(*rest, field.size), end != NULL);
	return field;
}

/** Whether @p test, such as ts_text_equal(), holds for @p text and one of @p list, up to NULL. */
static inline bool ts_text_any(struct ts_text text, bool (*test)(struct ts_text, struct ts_text),
			       const char *const *list)
{
	while (*list && !test(text, ts_text_of(*list)))
		list++;
	return *list;
}

/** A number that begins with `0x`. */
static inline bool ts_scan_hex(struct ts_text *rest, uint64_t *ret)
{
	struct ts_text after = *rest;
	if (!(ts_scan(&after, TS_TEXT("0x")) || ts_scan(&after, TS_TEXT("0X"))) ||
	    !ts_parse_hex(ts_scan_all(&after, isxdigit), ret))
		return false;
	*rest = after;
	return true;
}

#endif
