/** @file
 * Breakpad's debug ids. One holds only the first 16 bytes of a build-id, so it may fit several. */
#ifndef TS_DEBUG_ID_H
#define TS_DEBUG_ID_H

#include "daemon/resolve/matching.h"
#include "daemon/store/catalog.h"

/** The one stored build-id that @p debug_id, of either case, fits. Otherwise TS_ERROR_MISSING or
 * TS_ERROR_CONFLICT. */
ts_must_check struct ts_error *ts_debug_id_find(struct ts_store *store, const char *space,
						const char *debug_id, struct ts_id *ret);

#endif
