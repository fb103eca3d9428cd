#include "daemon/trace/lines.h"

#include <errno.h>
#include <iconv.h>

#include "common/file.h"

enum {
	READ_SIZE = 128 << 10
};

void ts_lines_deinit(struct ts_lines *lines)
{
	ts_buffer_deinit(&lines->text);
	ts_error_destroy(lines->error);
}

static struct ts_error *read_byte_order_mark(struct ts_lines *lines)
{
	char bytes[3];
	struct ts_text head = { bytes, 0 };
	struct ts_error *err =
		ts_read_at(lines->fd, bytes, sizeof(bytes), 0, "the input", &head.size);
	lines->offset = ts_byte_order_mark_size(head);
	if (ts_text_starts_with(head, TS_TEXT("\xff\xfe")))
		lines->encoding = TS_LINES_UTF16LE;
	else if (ts_text_starts_with(head, TS_TEXT("\xfe\xff")))
		lines->encoding = TS_LINES_UTF16BE;
	if (lines->encoding != TS_LINES_UTF8)
		lines->offset = 2;
	return err;
}

/* Replaces the @p size bytes after the text's end by their UTF-8, and says how many it used. */
static struct ts_error *convert_utf16(struct ts_lines *lines, size_t *size)
{
	ts_cleanup_free char *raw = malloc(*size);
	if (!raw)
		return &ts_enomem;
	iconv_t converter =
		iconv_open("UTF-8", lines->encoding == TS_LINES_UTF16LE ? "UTF-16LE" : "UTF-16BE");
	if ((intptr_t)converter == -1)
		return ts_error_errno(errno, "cannot read UTF-16; save the file as UTF-8");
	char *out = lines->text.data + lines->text.size, *in = memcpy(raw, out, *size);
	size_t in_left = *size, out_left = lines->text.capacity - lines->text.size;
	iconv(converter, &in, &in_left, &out, &out_left);
	iconv_close(converter);
	lines->text.size = out - lines->text.data;
	*size -= in_left;
	if (*size)
		return NULL;
	return ts_error_at_offset(TS_ERROR_BAD_TRACE, lines->offset,
				  "the UTF-16 text is damaged; save the file as UTF-8");
}

static struct ts_error *refill(struct ts_lines *lines)
{
	struct ts_buffer *text = &lines->text;
	struct ts_error *err;
	if (!text->data && (err = read_byte_order_mark(lines)))
		return err;
	if (!ts_buffer_reserve(text, 2 * (size_t)READ_SIZE)) /* UTF-16 may grow. */
		return &ts_enomem;
	text->size -= lines->position;
	memmove(text->data, text->data + lines->position, text->size);
	lines->position = 0;
	if (text->size > TS_MAX_LINE_SIZE)
		return ts_error_at_line(
			TS_ERROR_TOO_LARGE, lines->number + 1,
			"it is longer than %d MiB; check that this is the right file",
			TS_MAX_LINE_SIZE >> 20);

	size_t start = text->size, size;
	if ((err = ts_read_at(lines->fd, text->data + start, READ_SIZE, lines->offset, "the input",
			      &size)))
		return err;
	if (!size || lines->encoding == TS_LINES_UTF8)
		text->size += size;
	else if ((err = convert_utf16(lines, &size)))
		return err;
	lines->offset += size;
	lines->at_end = !size;
	if (!lines->separator) {
		bool only_returns = !memchr(text->data, '\n', text->size) &&
				    memchr(text->data, '\r', text->size);
		lines->separator = only_returns ? '\r' : '\n';
	}
	lines->has_nul |= memchr(text->data + start, '\0', text->size - start) != NULL;
	return NULL;
}

bool ts_lines_next(struct ts_lines *lines, struct ts_text *ret)
{
	while (!lines->error) {
		struct ts_text line = ts_text_skip(ts_buffer_view(&lines->text), lines->position);
		const char *end = line.size ? memchr(line.data, lines->separator, line.size) : NULL;
		if (!end && !lines->at_end) {
			lines->error = refill(lines);
			continue;
		}
		if (!line.size)
			return false;
		line.size = end ? (size_t)(end - line.data) : line.size;
		lines->position += line.size + (end != NULL);
		lines->number++;
		line.size -= line.size && line.data[line.size - 1] == '\r';
		*ret = line;
		if (!lines->has_nul || !memchr(line.data, '\0', line.size))
			return true;
		lines->error =
			ts_error_at_line(TS_ERROR_BAD_TRACE, lines->number,
					 "it holds a NUL byte, so this is not text; check that "
					 "this is the right file");
	}
	return false;
}

struct ts_error *ts_lines_finish(struct ts_lines *lines, struct ts_error *err)
{
	if (!err)
		return ts_steal(lines->error);
	if (ts_error_code_status(err->code) >= 500)
		return err;
	ts_cleanup_error struct ts_error *unplaced = err;
	return ts_error_at_line(err->code, lines->number, "%s", unplaced->message);
}

bool ts_head_next_line(struct ts_text *head, struct ts_head_line *ret)
{
	ret->text = (struct ts_text){ ret->bytes, 0 };
	if (!head->size)
		return false;
	while (head->size) {
		unsigned char c = head->data[0];
		*head = ts_text_skip(*head, 1);
		if (c == '\n' || c == '\r')
			break;
		if (c && c < 0x80 && ret->text.size < sizeof(ret->bytes))
			ret->bytes[ret->text.size++] = (char)c;
	}
	return true;
}
