/** @file
 * The ways in which logs put several lines on one. */
#ifndef TS_ESCAPES_H
#define TS_ESCAPES_H

#include "common/buffer.h"

enum __attribute__((packed)) ts_escaping {
	TS_ESCAPE_SYSLOG,    /* #012 */
	TS_ESCAPE_BACKSLASH, /* \n, as in JSON and the strings of most languages */
	TS_ESCAPE_XML,	     /* &#10; */
	TS_ESCAPE_PERCENT,   /* %0A, as GitHub Actions has it */
	TS_ESCAPING_COUNT
};

enum {
	/** How often text may have been escaped, as when JSON is logged in JSON. */
	TS_MAX_ESCAPINGS = 4
};

/** One character, in UTF-8. It is never longer than its escape. */
struct ts_unescaped {
	char bytes[4];
	size_t size;
};

/** The byte that begins every escape. */
char ts_escape_mark(enum ts_escaping escaping);

/** Take the next escape off @p rest, which is not empty, or else one byte. */
struct ts_unescaped ts_unescape_next(enum ts_escaping escaping, struct ts_text *rest);
/** Replace every escape in @p text. */
void ts_unescape(enum ts_escaping escaping, struct ts_buffer *text);
/** Append @p text in its escaped form. With backslashes, that is valid in a JSON string. */
void ts_escape(enum ts_escaping escaping, struct ts_text text, struct ts_buffer *out);

/** The first escaped line end, or NULL. `\n` before a letter is none, as in `C:\new`. */
const char *ts_find_escaped_line_end(enum ts_escaping escaping, struct ts_text text);
/** Where the first escaped line end of any kind at or after @p from begins, or 0 if there is none.
 * A line that is too long to keep can be cut there, since no frame goes across. */
size_t ts_find_cut(struct ts_text line, size_t from);

#endif
