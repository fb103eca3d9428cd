/** @file
 * The spaces of anonymous callers. */
#ifndef TS_SPACES_H
#define TS_SPACES_H

#include <stdbool.h>
#include <string.h>

/** Common to all who send no session, so its files have no names and no keys, and are never
 * listed. A session's space is this name, a colon and a hash. */
#define TS_ANONYMOUS_SPACE "anonymous"

static inline bool ts_space_is_anonymous(const char *space)
{
	return strncmp(space, TS_ANONYMOUS_SPACE, strlen(TS_ANONYMOUS_SPACE)) == 0;
}

/** Anyone can make up sessions, so for queues and limits they all count as one caller. */
static inline bool ts_spaces_share_limits(const char *a, const char *b)
{
	return strcmp(a, b) == 0 || (ts_space_is_anonymous(a) && ts_space_is_anonymous(b));
}

#endif
