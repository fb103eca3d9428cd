#include "daemon/trace/window.h"

#include "common/file.h"

enum {
	READ_SIZE = 128 << 10
};

void ts_window_deinit(struct ts_window *window)
{
	ts_buffer_deinit(&window->bytes);
	ts_error_destroy(window->error);
}

bool ts_window_move(struct ts_window *window, uint64_t offset, size_t size)
{
	size_t wanted = size > READ_SIZE ? size : READ_SIZE;
	if (wanted > window->end - offset)
		wanted = window->end - offset;
	window->start = offset;
	window->bytes.size = 0;
	if (!window->error)
		window->error = ts_buffer_reserve(&window->bytes, wanted)
					? ts_read_at(window->fd, window->bytes.data, wanted, offset,
						     "the trace", &window->bytes.size)
					: &ts_enomem;
	return !window->error && window->bytes.size >= size;
}
