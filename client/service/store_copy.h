/** @file
 * Starts a new state folder with the uploads of another, so that a machine that gets a store of its
 * own still has what its user uploaded before. */
#ifndef TS_STORE_COPY_H
#define TS_STORE_COPY_H

#include "common/error.h"

/** Does nothing if @p to has a catalog or @p from has none. A daemon may be using @p from, on any
 * machine, but none may be using @p to. The files are hard links, and take no room. */
ts_must_check struct ts_error *ts_store_copy(const char *from, const char *to);

#endif
