/** @file
 * How many threads can run at once. */
#ifndef TS_PROCESSORS_H
#define TS_PROCESSORS_H

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "common/text.h"

/** By this the daemon tells of a cgroup's limits, which a confined indexer cannot read. */
#define TS_PROCESSORS_VARIABLE "TRACESYM_PROCESSORS"

/** The processors that this process may use, up to @p most. */
static inline size_t ts_processor_count(size_t most)
{
	const char *told = getenv(TS_PROCESSORS_VARIABLE);
	uint64_t limit;
	if (told && ts_parse_decimal(ts_text_of(told), &limit) && limit && limit < most)
		most = limit;
	cpu_set_t set;
	/* The call fails where there are more processors than the set can name. */
	if (sched_getaffinity(0, sizeof(set), &set) < 0)
		return errno == EINVAL ? most : 1;
	return (size_t)CPU_COUNT(&set) < most ? (size_t)CPU_COUNT(&set) : most;
}

#endif
