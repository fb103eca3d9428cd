#include "common/json_writer.h"

#define EVERY_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static bool is_plain(unsigned char c)
{
	return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
}

/* is_plain() of eight bytes at once: each term sets the top bit of a byte that fails. */
static bool are_plain(const char *bytes)
{
	uint64_t word;
	memcpy(&word, bytes, sizeof(word));
	uint64_t failing = word | (word - EVERY_BYTE(' ')) |
			   ((word ^ EVERY_BYTE('"')) - EVERY_BYTE(1)) |
			   ((word ^ EVERY_BYTE('\\')) - EVERY_BYTE(1));
	return !(failing & EVERY_BYTE(0x80));
}

static size_t plain_prefix(struct ts_text text)
{
	size_t size = 0;
	while (text.size - size >= 8 && are_plain(text.data + size))
		size += 8;
	if (text.size >= 8 && text.size - size < 8 && are_plain(text.data + text.size - 8))
		return text.size;
	while (size < text.size && is_plain(text.data[size]))
		size++;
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

void ts_json_quote(struct ts_buffer *out, struct ts_text text)
{
	ts_buffer_char(out, '"');
	while (text.size) {
		size_t plain = plain_prefix(text);
		ts_buffer_append(out, text.data, plain);
		text = ts_text_skip(text, plain);
		if (text.size)
			text = ts_text_skip(text, write_special(out, text));
	}
	ts_buffer_char(out, '"');
}
