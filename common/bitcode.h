/** @file
 * How LLVM bitcode begins. Only the indexer reads further. */
#ifndef TS_BITCODE_H
#define TS_BITCODE_H

#include <unistd.h>

#include "common/text.h"

#define TS_BITCODE_MAGIC TS_TEXT("BC\xc0\xde")
/** Of the header that Apple's targets put first. */
#define TS_BITCODE_WRAPPER_MAGIC TS_TEXT("\xde\xc0\x17\x0b")

static inline bool ts_is_bitcode(int fd)
{
	char bytes[4];
	struct ts_text head = { bytes, sizeof(bytes) };
	return pread(fd, bytes, sizeof(bytes), 0) == sizeof(bytes) &&
	       (ts_text_equal(head, TS_BITCODE_MAGIC) ||
		ts_text_equal(head, TS_BITCODE_WRAPPER_MAGIC));
}

#endif
