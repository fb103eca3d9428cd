/** @file
 * The one place where bytes become text. A byte order mark is dropped, and UTF-16 or UTF-32 that
 * has one becomes UTF-8. Other bytes stay as they are, unless they are compressed, which is an
 * error. Every fault of the input is TS_ERROR_BAD_ENCODING. */
#ifndef TS_DECODER_H
#define TS_DECODER_H

#include <iconv.h>

#include "common/buffer.h"

/** A zeroed one is at the start of its input. */
struct ts_decoder {
	bool has_begun; /* Set it to read from the middle of a text, where no mark counts. */
	/** A mark of UTF-8 that was dropped, for a filter that keeps every byte. */
	struct ts_text dropped_mark;

	const char *encoding; /* NULL unless it converts. */
	iconv_t converter;
	uint64_t offset;
	char held[4]; /* The start of a mark, or of a character. */
	size_t held_size;
};

void ts_decoder_deinit(struct ts_decoder *decoder);

/** The bytes of @p text from @p start on have just arrived. Replace them by their text. */
ts_must_check struct ts_error *ts_decode(struct ts_decoder *decoder, struct ts_buffer *text,
					 size_t start, bool is_last);
/** The same for all of a file that people write, in which a NUL byte is an error too. It leaves no
 * copy of a secret behind, if @p text has room for three times its size. */
ts_must_check struct ts_error *ts_decode_file(struct ts_buffer *text);

/** Whether the start of a file, once decoded, is text but for a few stray bytes. */
bool ts_looks_like_text(struct ts_text head);

#endif
