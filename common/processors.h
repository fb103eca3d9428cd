/** @file
 * How many threads can run at once. */
#ifndef TS_PROCESSORS_H
#define TS_PROCESSORS_H

#include <errno.h>
#include <sched.h>

/** The processors that this process may use, up to @p most. */
static inline size_t ts_processor_count(size_t most)
{
	cpu_set_t set;
	/* The call fails where there are more processors than the set can name. */
	if (sched_getaffinity(0, sizeof(set), &set) < 0)
		return errno == EINVAL ? most : 1;
	return (size_t)CPU_COUNT(&set) < most ? (size_t)CPU_COUNT(&set) : most;
}

#endif
