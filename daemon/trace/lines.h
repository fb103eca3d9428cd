/** @file
 * Reads a text file line by line in bounded memory. Lines end in LF, CRLF or CR, and the last may
 * have no end. A byte order mark is dropped, and UTF-16 that has one is read as UTF-8. */
#ifndef TS_LINES_H
#define TS_LINES_H

#include "common/buffer.h"

/** Room for a call tree that is two million calls deep. */
enum {
	TS_MAX_LINE_SIZE = 4 << 20
};

/** Set `fd`, which is borrowed, and zero the rest. */
struct ts_lines {
	int fd;
	uint64_t number;	/* Of the latest line, from 1. */
	struct ts_error *error; /* Why the lines ended early. */

	struct ts_buffer text;
	size_t position;
	uint64_t offset;
	enum {
		TS_LINES_UTF8,
		TS_LINES_UTF16LE,
		TS_LINES_UTF16BE
	} encoding;
	char separator;
	bool at_end, has_nul;
};

void ts_lines_deinit(struct ts_lines *lines);

/** The next line, without its end, valid until the next call. False at the end of the file or after
 * an error. A NUL byte is an error, since no text has one. */
bool ts_lines_next(struct ts_lines *lines, struct ts_text *ret);

/** Add the latest line's number to @p err, or if that is NULL, return the reader's own error. */
ts_must_check struct ts_error *ts_lines_finish(struct ts_lines *lines, struct ts_error *err);

struct ts_head_line {
	struct ts_text text;
	char bytes[256];
};

/** For telling formats apart: take a line off @p head, the first bytes of a file, and keep the
 * start of its ASCII, which is the same in every encoding that is read. False at the end. */
bool ts_head_next_line(struct ts_text *head, struct ts_head_line *ret);

#endif
