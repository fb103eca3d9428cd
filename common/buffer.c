#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/vector.h"

void ts_buffer_deinit(struct ts_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct ts_buffer){ 0 };
}

bool ts_buffer_grow(struct ts_buffer *buffer, size_t extra)
{
	char *data = ts_vector_grow(buffer->data, &buffer->capacity, buffer->size, extra, 1);
	if (data)
		buffer->data = data;
	else
		buffer->failed = true;
	return data;
}

void ts_buffer_repeat(struct ts_buffer *buffer, char c, size_t count)
{
	if (count && ts_buffer_reserve(buffer, count)) {
		memset(buffer->data + buffer->size, c, count);
		buffer->size += count;
	}
}

void ts_buffer_decimal(struct ts_buffer *buffer, uint64_t value)
{
	enum {
		MAX_DIGITS = 20
	};
	if (!ts_buffer_reserve(buffer, MAX_DIGITS))
		return;
	size_t digits = 1;
	for (uint64_t limit = 10; digits < MAX_DIGITS && value >= limit; limit *= 10)
		digits++;
	buffer->size += digits;
	char *end = buffer->data + buffer->size;
	for (; value >= 100; value /= 100) {
		unsigned pair = value % 100;
		*--end = (char)('0' + pair % 10);
		*--end = (char)('0' + pair / 10);
	}
	*--end = (char)('0' + value % 10);
	if (value >= 10)
		*--end = (char)('0' + value / 10);
}

void ts_buffer_hex(struct ts_buffer *buffer, uint64_t value)
{
	size_t digits = (67 - __builtin_clzll(value | 1)) / 4;
	if (!ts_buffer_reserve(buffer, digits + 2))
		return;
	char *out = buffer->data + buffer->size;
	buffer->size += digits + 2;
	*out++ = '0';
	*out++ = 'x';
	for (; digits; value >>= 4)
		out[--digits] = "0123456789abcdef"[value & 15];
}

void ts_buffer_format(struct ts_buffer *buffer, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int size = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	if (size < 0 || !ts_buffer_reserve(buffer, (size_t)size + 1)) {
		buffer->failed = true;
		return;
	}
	va_start(arguments, format);
	buffer->size += vsnprintf(buffer->data + buffer->size, (size_t)size + 1, format, arguments);
	va_end(arguments);
}

char *ts_buffer_c_string(struct ts_buffer *buffer)
{
	if (!ts_buffer_reserve(buffer, 1) || buffer->failed)
		return NULL;
	buffer->data[buffer->size] = '\0';
	return buffer->data;
}
