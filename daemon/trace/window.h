/** @file
 * A view of a part of a binary trace, which moves as it is read. Mapping the file would be simpler,
 * but its pages would count as the daemon's memory. */
#ifndef TS_WINDOW_H
#define TS_WINDOW_H

#include "common/buffer.h"
#include "common/cursor.h"

/** Set the first three members, and zero the rest. */
struct ts_window {
	int fd;
	bool big_endian;
	uint64_t end; /* Nothing is read from here on. The caller may move it. */
	struct ts_error *error;

	struct ts_buffer bytes;
	uint64_t start;
};

void ts_window_deinit(struct ts_window *window);

/** The slow half of ts_window_at(). */
bool ts_window_move(struct ts_window *window, uint64_t offset, size_t size);

/** A cursor over @p size bytes at @p offset, valid until the next call. False if they do not end by
 * `end`, or after an error. */
static inline bool ts_window_at(struct ts_window *window, uint64_t offset, size_t size,
				struct ts_cursor *ret)
{
	if (offset > window->end || size > window->end - offset)
		return false;
	if ((offset < window->start || offset + size > window->start + window->bytes.size) &&
	    !ts_window_move(window, offset, size))
		return false;
	*ret = (struct ts_cursor){ .data = (unsigned char *)window->bytes.data +
					   (offset - window->start),
				   .size = size,
				   .big_endian = window->big_endian };
	return true;
}

#endif
