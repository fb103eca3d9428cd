/** @file
 * The one way to read foreign binary data. A read past the end yields zero, moves to the end and
 * sets a sticky flag, so a parser reads a whole record and checks `failed` before it trusts it. */
#ifndef TS_CURSOR_H
#define TS_CURSOR_H

#include <endian.h>

#include "common/text.h"

struct ts_cursor {
	const unsigned char *data;
	size_t size, position;
	bool big_endian;
	bool failed;
};

static inline struct ts_cursor ts_cursor_of(struct ts_text bytes)
{
	return (struct ts_cursor){ .data = (const unsigned char *)bytes.data, .size = bytes.size };
}

static inline size_t ts_cursor_left(const struct ts_cursor *cursor)
{
	return cursor->size - cursor->position;
}

static inline void ts_cursor_fail(struct ts_cursor *cursor)
{
	cursor->position = cursor->size;
	cursor->failed = true;
}

static inline void ts_cursor_seek(struct ts_cursor *cursor, uint64_t position)
{
	if (position > cursor->size)
		ts_cursor_fail(cursor);
	else
		cursor->position = position;
}

/** Step over @p size bytes and return them, or NULL if fewer are left. */
static inline const unsigned char *ts_cursor_take(struct ts_cursor *cursor, uint64_t size)
{
	if (__builtin_expect(size > ts_cursor_left(cursor) || !cursor->data, 0)) {
		ts_cursor_fail(cursor);
		return NULL;
	}
	cursor->position += size;
	return cursor->data + cursor->position - size;
}

static inline uint8_t ts_cursor_u8(struct ts_cursor *cursor)
{
	const unsigned char *byte = ts_cursor_take(cursor, 1);
	return byte ? *byte : 0;
}

#define TS_DEFINE_CURSOR_READ(bits)                                                                \
	static inline uint##bits##_t ts_cursor_u##bits(struct ts_cursor *cursor)                   \
	{                                                                                          \
		uint##bits##_t raw = 0;                                                            \
		const unsigned char *bytes = ts_cursor_take(cursor, sizeof(raw));                  \
		if (bytes)                                                                         \
			memcpy(&raw, bytes, sizeof(raw));                                          \
		return cursor->big_endian ? be##bits##toh(raw) : le##bits##toh(raw);               \
	}
TS_DEFINE_CURSOR_READ(16)
TS_DEFINE_CURSOR_READ(32)
TS_DEFINE_CURSOR_READ(64)

/** An unsigned number of 1, 2, 4 or 8 bytes. Any other @p size fails. */
static inline uint64_t ts_cursor_uint(struct ts_cursor *cursor, size_t size)
{
	switch (size) {
	case 1:
		return ts_cursor_u8(cursor);
	case 2:
		return ts_cursor_u16(cursor);
	case 4:
		return ts_cursor_u32(cursor);
	case 8:
		return ts_cursor_u64(cursor);
	default:
		ts_cursor_fail(cursor);
		return 0;
	}
}

static inline uint64_t ts_cursor_leb128(struct ts_cursor *cursor, bool is_signed)
{
	uint64_t value = 0, shift = 0;
	uint8_t byte;
	do {
		byte = ts_cursor_u8(cursor);
		if (shift < 64)
			value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80);
	if (is_signed && shift < 64 && (byte & 0x40))
		value |= UINT64_MAX << shift;
	return value;
}

static inline uint64_t ts_cursor_uleb128(struct ts_cursor *cursor)
{
	return ts_cursor_leb128(cursor, false);
}

static inline int64_t ts_cursor_sleb128(struct ts_cursor *cursor)
{
	return (int64_t)ts_cursor_leb128(cursor, true);
}

/** A terminated string, without its terminator. */
static inline struct ts_text ts_cursor_string(struct ts_cursor *cursor)
{
	size_t left = ts_cursor_left(cursor);
	size_t size = left ? strnlen((const char *)cursor->data + cursor->position, left) : 0;
	const unsigned char *bytes = ts_cursor_take(cursor, size + 1);
	return (struct ts_text){ (const char *)bytes, bytes ? size : 0 };
}

#endif
