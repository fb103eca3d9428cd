/** @file
 * The kernel's random numbers, for names and secrets that nobody can guess, and for pauses. */
#ifndef TS_RANDOM_H
#define TS_RANDOM_H

#include <stdlib.h>
#include <unistd.h>

#include "common/text.h"

/** It aborts where getrandom(2) is forbidden, since no secret could be made there. */
static inline uint64_t ts_entropy(void)
{
	uint64_t number;
	if (getentropy(&number, sizeof(number)) != 0)
		abort();
	return number;
}

/** Write @p size random bytes as lower-case hex, and a terminator. */
static inline void ts_format_random_hex(size_t size, char *ret)
{
	for (size_t i = 0; i < size; i++) {
		unsigned char byte = (unsigned char)ts_entropy();
		ts_format_hex_bytes(&byte, 1, ret + (2 * i));
	}
}

#endif
