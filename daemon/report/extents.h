/** @file
 * Stretches of code, which may lie inside one another, by the addresses that they cover. A zeroed
 * table is empty. */
#ifndef TS_EXTENTS_H
#define TS_EXTENTS_H

#include "common/hash.h"

struct ts_extent {
	uint64_t address, size;
	uint32_t name;	    /* The number of its first name, in a table of the owner's. */
	uint32_t enclosing; /* The extent that it starts inside of, or TS_NOT_FOUND. */
};
TS_DEFINE_VECTOR(ts_extents, struct ts_extent)

/** Add one that starts after all the others. False if memory runs out. */
ts_must_check bool ts_extents_add(struct ts_extents *extents, uint64_t address, uint64_t size,
				  uint32_t name);

/** The innermost extent that covers @p address, or TS_NOT_FOUND. */
uint32_t ts_extents_find(const struct ts_extents *extents, uint64_t address);

#endif
