/** @file
 * The tag that HWASan keeps in the top byte of an address. */
#ifndef TS_INDEX_TAGS_H
#define TS_INDEX_TAGS_H

#include <stdint.h>

#define TS_TAG_MASK (UINT64_C(0xff) << 56)

/** The top byte follows bit 55, which the addresses of a kernel have. */
static inline uint64_t ts_untagged(uint64_t address)
{
	return address >> 55 & 1 ? address | TS_TAG_MASK : address & ~TS_TAG_MASK;
}

#endif
