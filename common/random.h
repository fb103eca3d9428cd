/** @file
 * Names and secrets that nobody can guess. */
#ifndef TS_RANDOM_H
#define TS_RANDOM_H

#include <stdlib.h>

#include "common/text.h"

/** Write @p size random bytes as lower-case hex, and a terminator. */
static inline void ts_format_random_hex(size_t size, char *ret)
{
	for (size_t i = 0; i < size; i++) {
		unsigned char byte = (unsigned char)arc4random();
		ts_format_hex_bytes(&byte, 1, ret + (2 * i));
	}
}

#endif
