/** @file
 * Scope-bound ownership, so that an early return leaks nothing. */
#ifndef TS_CLEANUP_H
#define TS_CLEANUP_H

#include <stdlib.h>
#include <unistd.h>

#define TS_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/** Call @p function with the variable's address when it leaves scope. */
#define ts_cleanup(function) __attribute__((cleanup(function)))

/** Define `destroy##p`, the form of a destructor that ts_cleanup() takes for a pointer. */
#define TS_DEFINE_CLEANUP(type, destroy)                                                           \
	static inline void destroy##p(__typeof__(type) *pointer)                                   \
	{                                                                                          \
		if (*pointer)                                                                      \
			destroy(*pointer);                                                         \
	}

/** Move a pointer out of a variable that would free it. */
#define ts_steal(pointer)                                                                          \
	({                                                                                         \
		__auto_type stolen_ = (pointer);                                                   \
		(pointer) = NULL;                                                                  \
		stolen_;                                                                           \
	})

static inline void ts_freep(void *pointer)
{
	free(*(void **)pointer);
}
#define ts_cleanup_free ts_cleanup(ts_freep)

static inline void ts_closep(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}
#define ts_cleanup_close ts_cleanup(ts_closep)

static inline int ts_steal_fd(int *fd)
{
	int stolen = *fd;
	*fd = -1;
	return stolen;
}

#endif
