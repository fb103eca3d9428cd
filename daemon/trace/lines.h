/** @file
 * Reads a trace's file as text, in bounded memory: in blocks, or line by line. */
#ifndef TS_LINES_H
#define TS_LINES_H

#include "common/decoder.h"

/** Room for a call tree that is two million calls deep. */
enum {
	TS_MAX_LINE_SIZE = 4 << 20
};

/** Set `fd`, which is borrowed, and perhaps `offset`, and zero the rest. */
struct ts_text_file {
	int fd;
	uint64_t offset;
	struct ts_decoder decoder;
	bool at_end;
};

void ts_text_file_deinit(struct ts_text_file *file);

/** Append the text of the next @p size bytes. */
ts_must_check struct ts_error *ts_text_file_read(struct ts_text_file *file, size_t size,
						 struct ts_buffer *out);

/** Append text until @p head has the 8 KiB that tell a file's kind, or the file ends. */
ts_must_check struct ts_error *ts_text_file_fill(struct ts_text_file *file, struct ts_buffer *head);
/** The same from the start of @p fd. Fails for a file that is compressed, or whose text is damaged.
 */
ts_must_check struct ts_error *ts_read_head(int fd, struct ts_buffer *head);

/** Set `file.fd`, and perhaps `allows_nul`, and zero the rest. */
struct ts_lines {
	struct ts_text_file file;
	bool allows_nul;	/* For a reader that skips damaged lines. */
	uint64_t number;	/* Of the latest line, from 1. */
	struct ts_error *error; /* Why the lines ended early. */

	struct ts_buffer text;
	size_t position;
	bool has_nul, has_return;
};

void ts_lines_deinit(struct ts_lines *lines);

/** The next line, without its end, valid until the next call. False at the end of the file or after
 * an error. A NUL byte is an error, since no text has one. */
bool ts_lines_next(struct ts_lines *lines, struct ts_text *ret);

/** Add the latest line's number to @p err, or if that is NULL, return the reader's own error. */
ts_must_check struct ts_error *ts_lines_finish(struct ts_lines *lines, struct ts_error *err);

#endif
