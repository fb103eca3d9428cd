#include "common/decoder.h"

#include <errno.h>

#include "common/compression.h"

enum {
	MAX_STRAY_CONTROLS = 4
};

/* The first that fits counts. */
static const struct mark {
	struct ts_text bytes;
	const char *encoding;
} marks[] = {
	{ TS_TEXT_INIT("\xef\xbb\xbf"), NULL },	      { TS_TEXT_INIT("\xff\xfe\0\0"), "UTF-32LE" },
	{ TS_TEXT_INIT("\0\0\xfe\xff"), "UTF-32BE" }, { TS_TEXT_INIT("\xff\xfe"), "UTF-16LE" },
	{ TS_TEXT_INIT("\xfe\xff"), "UTF-16BE" },
};

void ts_decoder_deinit(struct ts_decoder *decoder)
{
	if (decoder->encoding)
		iconv_close(decoder->converter);
}

static void hold(struct ts_decoder *decoder, struct ts_text bytes)
{
	if ((decoder->held_size = bytes.size))
		memcpy(decoder->held, bytes.data, bytes.size);
}

/* Takes the mark off @p bytes, or all of them if they may yet become one. */
static struct ts_error *begin(struct ts_decoder *decoder, struct ts_text *bytes, bool is_last)
{
	const struct ts_compression *compression = ts_compression_of(*bytes);
	if (compression)
		return ts_error_format(TS_ERROR_BAD_ENCODING,
				       "it is compressed with %s; unpack it with `%s FILE`",
				       compression->name, compression->command);
	for (const struct mark *mark = marks; mark < marks + TS_ARRAY_SIZE(marks); mark++) {
		if (!is_last && bytes->size < mark->bytes.size &&
		    ts_text_starts_with(mark->bytes, *bytes)) {
			hold(decoder, *bytes);
			bytes->size = 0;
			return NULL;
		}
		if (!ts_text_starts_with(*bytes, mark->bytes))
			continue;
		if (!mark->encoding)
			decoder->dropped_mark = mark->bytes;
		else if ((intptr_t)(decoder->converter = iconv_open("UTF-8", mark->encoding)) == -1)
			return ts_error_errno(errno, "cannot read %s; save the file as UTF-8",
					      mark->encoding);
		decoder->encoding = mark->encoding;
		decoder->offset = mark->bytes.size;
		*bytes = ts_text_skip(*bytes, mark->bytes.size);
		break;
	}
	decoder->has_begun = true;
	return NULL;
}

/* Replaces @p bytes by their UTF-8, which it puts right after them, in @p room bytes. */
static struct ts_error *convert(struct ts_decoder *decoder, struct ts_text *bytes, size_t room,
				bool is_last)
{
	char *in = (char *)bytes->data, *start = in + bytes->size, *out = start;
	size_t left = bytes->size;
	bool is_damaged = iconv(decoder->converter, &in, &left, &out, &room) == (size_t)-1 &&
			  (errno != EINVAL || is_last || left > sizeof(decoder->held));
	decoder->offset += bytes->size - left;
	*bytes = (struct ts_text){ start, out - start };
	if (is_damaged)
		return ts_error_at_offset(TS_ERROR_BAD_ENCODING, decoder->offset,
					  "the %.6s text is damaged; save the file as UTF-8",
					  decoder->encoding);
	hold(decoder, (struct ts_text){ in, left });
	return NULL;
}

struct ts_error *ts_decode(struct ts_decoder *decoder, struct ts_buffer *text, size_t start,
			   bool is_last)
{
	if (decoder->has_begun && !decoder->encoding)
		return NULL;
	size_t held = decoder->held_size;
	if (!ts_buffer_reserve(text, held))
		return &ts_enomem;
	if (held) {
		memmove(text->data + start + held, text->data + start, text->size - start);
		memcpy(text->data + start, decoder->held, held);
		text->size += held;
		decoder->held_size = 0;
	}
	struct ts_text bytes = ts_text_skip(ts_buffer_view(text), start);
	struct ts_error *err = decoder->has_begun ? NULL : begin(decoder, &bytes, is_last);
	if (err)
		return err;
	if (decoder->encoding) {
		size_t room = 2 * bytes.size;
		if (!ts_buffer_reserve(text, room))
			return &ts_enomem;
		bytes.data = text->data + text->size - bytes.size;
		err = convert(decoder, &bytes, room, is_last);
	}
	if (bytes.data != text->data + start) {
		memmove(text->data + start, bytes.data, bytes.size);
		explicit_bzero(text->data + start + bytes.size, bytes.data - (text->data + start));
	}
	text->size = start + bytes.size;
	return err;
}

struct ts_error *ts_decode_file(struct ts_buffer *text)
{
	ts_cleanup(ts_decoder_deinit) struct ts_decoder decoder = { 0 };
	struct ts_error *err = ts_decode(&decoder, text, 0, true);
	const char *nul = err ? NULL : memchr(text->data, '\0', text->size);
	return nul ? ts_error_at_line(TS_ERROR_BAD_ENCODING,
				      ts_line_number(ts_buffer_view(text), nul - text->data),
				      "it holds a NUL byte, so this is not text; save it as UTF-8")
		   : err;
}

bool ts_looks_like_text(struct ts_text head)
{
	size_t controls = 0;
	for (size_t i = 0; i < head.size; i++) {
		unsigned char c = head.data[i];
		controls += c < '\a' || (c > '\r' && c < ' ' && c != '\033');
	}
	return controls <= MAX_STRAY_CONTROLS + head.size / 32;
}
