/** @file
 * A mutex held until the end of the scope. */
#ifndef TS_LOCK_H
#define TS_LOCK_H

#include <pthread.h>

#include "common/cleanup.h"

static inline pthread_mutex_t *ts_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void ts_unlockp(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration.
#define TS_HOLD(mutex)                                                                             \
	__attribute__((unused)) ts_cleanup(ts_unlockp) pthread_mutex_t *held_ = ts_lock(mutex)
// NOLINTEND(bugprone-macro-parentheses)

#endif
