/** @file
 * A growable byte string. A zeroed one is empty. Running out of memory sets a sticky flag, so a
 * writer appends freely and checks once. */
#ifndef TS_BUFFER_H
#define TS_BUFFER_H

#include "common/error.h"
#include "common/text.h"

struct ts_buffer {
	char *data;
	size_t size, capacity;
	bool failed;
};

void ts_buffer_deinit(struct ts_buffer *buffer);

/** The slow half of ts_buffer_reserve(). */
bool ts_buffer_grow(struct ts_buffer *buffer, size_t extra);

/** Make room for @p extra bytes after the end. */
static inline bool ts_buffer_reserve(struct ts_buffer *buffer, size_t extra)
{
	return (buffer->data && buffer->capacity - buffer->size >= extra) ||
	       ts_buffer_grow(buffer, extra);
}

static inline void ts_buffer_append(struct ts_buffer *buffer, const void *bytes, size_t size)
{
	if (size && ts_buffer_reserve(buffer, size)) {
		memcpy(buffer->data + buffer->size, bytes, size);
		buffer->size += size;
	}
}

static inline void ts_buffer_char(struct ts_buffer *buffer, char c)
{
	ts_buffer_append(buffer, &c, 1);
}

static inline void ts_buffer_text(struct ts_buffer *buffer, struct ts_text text)
{
	ts_buffer_append(buffer, text.data, text.size);
}

static inline void ts_buffer_string(struct ts_buffer *buffer, const char *string)
{
	ts_buffer_append(buffer, string, strlen(string));
}

void ts_buffer_repeat(struct ts_buffer *buffer, char c, size_t count);
void ts_buffer_decimal(struct ts_buffer *buffer, uint64_t value);
/** Lower case, unpadded, with `0x`. */
void ts_buffer_hex(struct ts_buffer *buffer, uint64_t value);
void ts_buffer_format(struct ts_buffer *buffer, const char *format, ...) ts_printf(2, 3);

static inline struct ts_text ts_buffer_view(const struct ts_buffer *buffer)
{
	return (struct ts_text){ buffer->data, buffer->size };
}

/** The contents, terminated, until the next append. NULL if any append failed. */
char *ts_buffer_c_string(struct ts_buffer *buffer);

ts_must_check static inline struct ts_error *ts_buffer_check(const struct ts_buffer *buffer)
{
	return buffer->failed ? &ts_enomem : NULL;
}

#endif
