#include "daemon/trace/lines.h"

#include "common/file.h"

enum {
	HEAD_SIZE = 8 << 10,
	READ_SIZE = 128 << 10
};

void ts_text_file_deinit(struct ts_text_file *file)
{
	ts_decoder_deinit(&file->decoder);
}

struct ts_error *ts_text_file_read(struct ts_text_file *file, size_t size, struct ts_buffer *out)
{
	if (!ts_buffer_reserve(out, size))
		return &ts_enomem;
	size_t start = out->size, count;
	struct ts_error *err =
		ts_read_at(file->fd, out->data + start, size, file->offset, "the trace", &count);
	if (err)
		return err;
	out->size += count;
	file->offset += count;
	file->at_end = count < size;
	err = ts_decode(&file->decoder, out, start, file->at_end);
	if (err && err->code == TS_ERROR_BAD_ENCODING)
		err->code = TS_ERROR_BAD_TRACE;
	return err;
}

struct ts_error *ts_text_file_fill(struct ts_text_file *file, struct ts_buffer *head)
{
	struct ts_error *err = NULL;
	while (!err && head->size < HEAD_SIZE && !file->at_end)
		err = ts_text_file_read(file, HEAD_SIZE - head->size, head);
	return err;
}

struct ts_error *ts_read_head(int fd, struct ts_buffer *head)
{
	ts_cleanup(ts_text_file_deinit) struct ts_text_file file = { .fd = fd };
	return ts_text_file_fill(&file, head);
}

void ts_lines_deinit(struct ts_lines *lines)
{
	ts_text_file_deinit(&lines->file);
	ts_buffer_deinit(&lines->text);
	ts_error_destroy(lines->error);
}

static struct ts_error *refill(struct ts_lines *lines)
{
	struct ts_buffer *text = &lines->text;
	if (lines->position)
		memmove(text->data, text->data + lines->position, text->size - lines->position);
	size_t start = text->size -= lines->position;
	lines->position = 0;
	if (text->size > TS_MAX_LINE_SIZE)
		return ts_error_at_line(
			TS_ERROR_TOO_LARGE, lines->number + 1,
			"it is longer than %d MiB; check that this is the right file",
			TS_MAX_LINE_SIZE >> 20);
	struct ts_error *err = ts_text_file_read(&lines->file, READ_SIZE, text);
	if (err)
		return err;
	lines->has_nul |= memchr(text->data + start, '\0', text->size - start) != NULL;
	lines->has_return |= memchr(text->data + start, '\r', text->size - start) != NULL;
	return NULL;
}

/* Most files have no CR, and then one search a line is enough. */
static struct ts_text take_line(const struct ts_lines *lines, struct ts_text *rest)
{
	const char *end =
		rest->size && !lines->has_return ? memchr(rest->data, '\n', rest->size) : NULL;
	if (!end)
		return ts_text_next_line(rest);
	struct ts_text line = { rest->data, end - rest->data };
	*rest = ts_text_skip(*rest, line.size + 1);
	return line;
}

bool ts_lines_next(struct ts_lines *lines, struct ts_text *ret)
{
	while (!lines->error) {
		struct ts_text rest = ts_text_skip(ts_buffer_view(&lines->text), lines->position);
		struct ts_text line = take_line(lines, &rest);
		/* The line may go on, or its CR may get an LF. */
		if (!rest.size && !lines->file.at_end) {
			lines->error = refill(lines);
			continue;
		}
		if (lines->position == lines->text.size)
			return false;
		lines->position = lines->text.size - rest.size;
		lines->number++;
		*ret = line;
		if (!lines->has_nul || lines->allows_nul || !memchr(line.data, '\0', line.size))
			return true;
		lines->error =
			ts_error_at_line(TS_ERROR_BAD_TRACE, lines->number,
					 "it holds a NUL byte, so this is not text; check that "
					 "this is the right file, and save it as UTF-8");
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
