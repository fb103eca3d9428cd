/** @file
 * Lines from a descriptor, in bounded memory, for a filter that must answer before it waits. */
#ifndef TS_LINE_READER_H
#define TS_LINE_READER_H

#include "common/decoder.h"

enum {
	TS_LINE_READER_BYTES = 64 << 10
};

/** Set `fd` and `name`, which are borrowed, and zero the rest. */
struct ts_line_reader {
	int fd;
	const char *name;
	uint64_t line_number; /* Of the line last taken, from 1. */
	bool at_end;
	bool after_cr, skipping; /* What the first unread byte follows: a CR; a line cut short. */
	struct ts_decoder decoder;
	struct ts_buffer text;
	size_t start;
};

void ts_line_reader_deinit(struct ts_line_reader *reader);

/** Take the next line that has arrived in full, without its end; it is valid until the next fill.
 * Of a line longer than TS_LINE_READER_BYTES, only the beginning is given. */
bool ts_line_reader_next(struct ts_line_reader *reader, struct ts_text *ret);
/** Whether a fill would return at once. */
bool ts_line_reader_is_ready(const struct ts_line_reader *reader);
/** Wait for more input or its end, once no line is left to take. */
ts_must_check struct ts_error *ts_line_reader_fill(struct ts_line_reader *reader);

#endif
