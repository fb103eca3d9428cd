#include "client/line_reader.h"

#include <errno.h>
#include <poll.h>

/* Take the next stretch up to a line end, the input's end or the end of a full buffer. */
static bool take(struct ts_line_reader *reader, struct ts_text *ret, bool *is_cut_ret)
{
	if (reader->after_cr && reader->start < reader->end) {
		reader->start += reader->bytes[reader->start] == '\n';
		reader->after_cr = false;
	}
	size_t stop = reader->start;
	while (stop < reader->end && reader->bytes[stop] != '\n' && reader->bytes[stop] != '\r')
		stop++;
	*ret = (struct ts_text){ reader->bytes + reader->start, stop - reader->start };
	*is_cut_ret = ret->size == sizeof(reader->bytes);
	if (stop < reader->end)
		reader->after_cr = reader->bytes[stop++] == '\r';
	else if (!*is_cut_ret && !(reader->at_end && ret->size))
		return false;
	reader->start = stop;
	return true;
}

bool ts_line_reader_next(struct ts_line_reader *reader, struct ts_text *ret)
{
	for (bool is_cut; take(reader, ret, &is_cut);) {
		bool is_rest_of_a_line = reader->skipping;
		reader->skipping = is_cut;
		if (is_rest_of_a_line)
			continue;
		if (!reader->line_number++)
			*ret = ts_text_skip(*ret, ts_byte_order_mark_size(*ret));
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
	reader->end -= reader->start;
	memmove(reader->bytes, reader->bytes + reader->start, reader->end);
	reader->start = 0;
	ssize_t count;
	while ((count = read(reader->fd, reader->bytes + reader->end,
			     sizeof(reader->bytes) - reader->end)) < 0) {
		if (errno == EAGAIN)
			is_readable_within(reader->fd, -1);
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot read %s", reader->name);
	}
	reader->end += count;
	reader->at_end = count == 0;
	if (!reader->line_number && reader->end >= 2 &&
	    (memcmp(reader->bytes, "\xff\xfe", 2) == 0 ||
	     memcmp(reader->bytes, "\xfe\xff", 2) == 0))
		return ts_error_format(TS_ERROR_BAD_ENCODING,
				       "%s is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`",
				       reader->name);
	return NULL;
}
