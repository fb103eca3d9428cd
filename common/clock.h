/** @file
 * Monotonic time, for deadlines and durations. */
#ifndef TS_CLOCK_H
#define TS_CLOCK_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#define TS_MILLISECOND INT64_C(1000000)
#define TS_SECOND INT64_C(1000000000)

static inline int64_t ts_read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * TS_SECOND + now.tv_nsec;
}

/** Nanoseconds since an arbitrary moment. */
static inline int64_t ts_now(void)
{
	return ts_read_clock(CLOCK_MONOTONIC);
}

/** Nanoseconds for which the calling thread has run. */
static inline int64_t ts_thread_time(void)
{
	return ts_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/** Move a time that threads share on to @p time, unless it is later already. */
static inline void ts_advance_time(_Atomic int64_t *shared, int64_t time)
{
	int64_t known = *shared;
	while (known < time && !atomic_compare_exchange_weak(shared, &known, time))
		continue;
}

static inline struct timespec ts_timespec(int64_t nanoseconds)
{
	return (struct timespec){ nanoseconds / TS_SECOND, nanoseconds % TS_SECOND };
}

#endif
