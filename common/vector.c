#include "common/vector.h"

enum {
	MIN_CAPACITY = 8
};

void *ts_vector_grow(void *data, size_t *capacity, size_t size, size_t extra, size_t element_size)
{
	size_t wanted;
	if (__builtin_add_overflow(size, extra, &wanted))
		return NULL;
	if (*capacity <= SIZE_MAX / 2 && wanted < *capacity * 2)
		wanted = *capacity * 2;
	if (wanted < MIN_CAPACITY)
		wanted = MIN_CAPACITY;
	data = reallocarray(data, wanted, element_size);
	if (data)
		*capacity = wanted;
	return data;
}
