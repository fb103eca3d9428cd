#include "client/line_reader.h"

#include <errno.h>
#include <poll.h>

void ts_line_reader_deinit(struct ts_line_reader *reader)
{
	ts_decoder_deinit(&reader->decoder);
	ts_buffer_deinit(&reader->text);
}

/* Take the next stretch up to a line end, the input's end or the greatest length. */
static bool take(struct ts_line_reader *reader, struct ts_text *ret, bool *is_cut_ret)
{
	if (reader->after_cr && reader->start < reader->text.size) {
		reader->start += reader->text.data[reader->start] == '\n';
		reader->after_cr = false;
	}
	struct ts_text rest = ts_text_skip(ts_buffer_view(&reader->text), reader->start);
	*ret = (struct ts_text){ rest.data, ts_line_size(rest) };
	if ((*is_cut_ret = ret->size >= TS_LINE_READER_BYTES))
		ret->size = TS_LINE_READER_BYTES;
	bool has_end = !*is_cut_ret && ret->size < rest.size;
	if (!has_end && !*is_cut_ret && !(reader->at_end && ret->size))
		return false;
	reader->after_cr = has_end && rest.data[ret->size] == '\r';
	reader->start += ret->size + has_end;
	return true;
}

bool ts_line_reader_next(struct ts_line_reader *reader, struct ts_text *ret)
{
	for (bool is_cut; take(reader, ret, &is_cut);) {
		bool is_rest_of_a_line = reader->skipping;
		reader->skipping = is_cut;
		if (is_rest_of_a_line)
			continue;
		reader->line_number++;
		return true;
	}
	return false;
}

static bool is_readable_within(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) > 0;
}

bool ts_line_reader_is_ready(const struct ts_line_reader *reader)
{
	return is_readable_within(reader->fd, 0);
}

struct ts_error *ts_line_reader_fill(struct ts_line_reader *reader)
{
	struct ts_buffer *text = &reader->text;
	if (!ts_buffer_reserve(text, TS_LINE_READER_BYTES))
		return &ts_enomem;
	size_t kept = text->size -= reader->start;
	memmove(text->data, text->data + reader->start, kept);
	reader->start = 0;
	ssize_t count;
	while ((count = read(reader->fd, text->data + kept, TS_LINE_READER_BYTES)) < 0) {
		if (errno == EAGAIN)
			is_readable_within(reader->fd, -1);
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot read %s", reader->name);
	}
	text->size += count;
	reader->at_end = count == 0;
	return ts_error_prefix(ts_decode(&reader->decoder, text, kept, reader->at_end), "%s",
			       reader->name);
}
