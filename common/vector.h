/** @file
 * Growable arrays, generated per element type. A zeroed vector is empty. */
#ifndef TS_VECTOR_H
#define TS_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/** Reallocate @p data to hold @p extra more than @p size elements. NULL leaves all as it was. */
void *ts_vector_grow(void *data, size_t *capacity, size_t size, size_t extra, size_t element_size);

/** Define `struct name` with name_reserve() (room for that many more), name_append(),
 * name_ensure() and name_deinit(). The first three return false when memory runs out.
 * name_ensure() takes what adding to a set (hash.h) returned, and appends only for a new member. */
#define TS_DEFINE_VECTOR(name, type)                                                               \
	struct name {                                                                              \
		__typeof__(type) *data;                                                            \
		size_t size, capacity;                                                             \
	};                                                                                         \
	__attribute__((unused, warn_unused_result)) static inline bool name##_reserve(             \
		struct name *vector, size_t extra)                                                 \
	{                                                                                          \
		if (vector->data && vector->capacity - vector->size >= extra)                      \
			return true;                                                               \
		void *data = ts_vector_grow((void *)vector->data, &vector->capacity, vector->size, \
					    extra, sizeof(type));                                  \
		if (data)                                                                          \
			vector->data = (__typeof__(type) *)data;                                   \
		return data;                                                                       \
	}                                                                                          \
	__attribute__((unused, warn_unused_result)) static inline bool name##_append(              \
		struct name *vector, type element)                                                 \
	{                                                                                          \
		if (!name##_reserve(vector, 1))                                                    \
			return false;                                                              \
		vector->data[vector->size++] = element;                                            \
		return true;                                                                       \
	}                                                                                          \
	__attribute__((unused, warn_unused_result)) static inline bool name##_ensure(              \
		struct name *vector, uint32_t position, type element)                              \
	{                                                                                          \
		return position < vector->size ||                                                  \
		       (position == vector->size && name##_append(vector, element));               \
	}                                                                                          \
	__attribute__((unused)) static inline void name##_deinit(struct name *vector)              \
	{                                                                                          \
		free((void *)vector->data);                                                        \
		*vector = (struct name){ 0 };                                                      \
	}

/** Loop with @p item pointing at each element. */
#define ts_vector_for_each(item, vector)                                                           \
	for (__typeof__(*(vector)->data) *(item) = (vector)->data;                                 \
	     (item) && (item) != (vector)->data + (vector)->size; (item)++)

#define ts_vector_last(vector) (&(vector)->data[(vector)->size - 1])

/** Negative, zero or positive, for sorting. */
#define TS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/** As qsort(), which must not be given the NULL of an empty vector. */
#define ts_vector_sort(vector, compare)                                                            \
	((vector)->size ? qsort((vector)->data, (vector)->size, sizeof(*(vector)->data), compare)  \
			: (void)0)

/** By bisection, the first @p index below @p count for which @p is_before is false, or else
 * @p count. @p is_before is an expression of @p index, true of a leading part only. */
#define ts_partition_point(index, count, is_before)                                                \
	({                                                                                         \
		size_t low_ = 0, high_ = (count);                                                  \
		while (low_ < high_) {                                                             \
			size_t(index) = low_ + ((high_ - low_) / 2);                               \
			if (is_before)                                                             \
				low_ = (index) + 1;                                                \
			else                                                                       \
				high_ = (index);                                                   \
		}                                                                                  \
		low_;                                                                              \
	})

TS_DEFINE_VECTOR(ts_u32_vector, uint32_t)
TS_DEFINE_VECTOR(ts_u64_vector, uint64_t)
TS_DEFINE_VECTOR(ts_string_vector, const char *)

#endif
