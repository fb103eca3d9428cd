/** @file
 * Monotonic time, for deadlines and durations. */
#ifndef TS_CLOCK_H
#define TS_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TS_MILLISECOND INT64_C(1000000)
#define TS_SECOND INT64_C(1000000000)

/** Nanoseconds since an arbitrary moment. */
static inline int64_t ts_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * TS_SECOND + now.tv_nsec;
}

static inline struct timespec ts_timespec(int64_t nanoseconds)
{
	return (struct timespec){ nanoseconds / TS_SECOND, nanoseconds % TS_SECOND };
}

#endif
