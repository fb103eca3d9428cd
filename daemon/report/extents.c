#include "daemon/report/extents.h"

/* The innermost of the first @p count extents that covers @p address. None starts after it. */
static uint32_t find_outward(const struct ts_extent *all, size_t count, uint64_t address)
{
	uint32_t number = count ? count - 1 : TS_NOT_FOUND;
	while (number != TS_NOT_FOUND && address - all[number].address >= all[number].size)
		number = all[number].enclosing;
	return number;
}

bool ts_extents_add(struct ts_extents *extents, uint64_t address, uint64_t size, uint32_t name)
{
	uint32_t enclosing = find_outward(extents->data, extents->size, address);
	return ts_extents_append(extents, (struct ts_extent){ address, size, name, enclosing });
}

uint32_t ts_extents_find(const struct ts_extents *extents, uint64_t address)
{
	size_t after = ts_partition_point(i, extents->size, extents->data[i].address <= address);
	return find_outward(extents->data, after, address);
}
