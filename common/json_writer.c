#include "common/json_writer.h"

/* The compiler turns these into the machine's vector instructions, or else into plain ones. */
typedef signed char byte_vector __attribute__((vector_size(16)));
typedef uint64_t word_vector __attribute__((vector_size(16)));

enum {
	STEP = sizeof(byte_vector),
	LONG_STEP = 4 * STEP
};

static bool is_plain(unsigned char c)
{
	return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
}

/* Copies one step, and marks the bytes that fail is_plain(). Those above 0x7f are negative. */
static inline byte_vector copy_step(char *to, const char *from)
{
	byte_vector bytes;
	memcpy(&bytes, from, STEP);
	memcpy(to, &bytes, STEP);
	return (bytes < ' ') | (bytes == '"') | (bytes == '\\');
}

static inline bool has_mark(byte_vector marks)
{
	return ((word_vector)marks)[0] | ((word_vector)marks)[1];
}

/* Returns the length of the plain start of @p text, having copied that and perhaps more of it. */
static size_t copy_plain(char *to, struct ts_text text)
{
	size_t size = 0;
	for (; text.size - size >= LONG_STEP; size += LONG_STEP) {
		const char *from = text.data + size;
		if (has_mark(copy_step(to + size, from) | copy_step(to + size + STEP, from + STEP) |
			     copy_step(to + size + 2 * STEP, from + 2 * STEP) |
			     copy_step(to + size + 3 * STEP, from + 3 * STEP)))
			break;
	}
	while (text.size - size >= STEP && !has_mark(copy_step(to + size, text.data + size)))
		size += STEP;
	if (text.size >= STEP && text.size - size < STEP &&
	    !has_mark(copy_step(to + text.size - STEP, text.data + text.size - STEP)))
		return text.size;
	for (; size < text.size && is_plain(text.data[size]); size++)
		to[size] = text.data[size];
	return size;
}

/* Writes the character that starts @p text and returns its length. */
static size_t write_special(struct ts_buffer *out, struct ts_text text)
{
	unsigned char c = text.data[0];
	size_t length = ts_utf8_length(text);
	if (c == '"' || c == '\\')
		ts_buffer_append(out, (char[]){ '\\', (char)c }, 2);
	else if (c < ' ')
		ts_buffer_format(out, "\\u%04x", c);
	else if (length)
		ts_buffer_append(out, text.data, length);
	else
		ts_buffer_string(out, "\xef\xbf\xbd");
	return length ? length : 1;
}

void ts_json_escape(struct ts_buffer *out, struct ts_text text)
{
	while (text.size && ts_buffer_reserve(out, text.size)) {
		size_t plain = copy_plain(out->data + out->size, text);
		out->size += plain;
		text = ts_text_skip(text, plain);
		if (text.size)
			text = ts_text_skip(text, write_special(out, text));
	}
}

__attribute__((flatten)) void ts_json_quote(struct ts_buffer *out, struct ts_text text)
{
	ts_buffer_char(out, '"');
	ts_json_escape(out, text);
	ts_buffer_char(out, '"');
}
