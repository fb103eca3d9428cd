/** @file
 * The files under one build-id. Two builds can share one, so it belongs to the caller's own before
 * a shared one, to data before cache, and then to whichever came first. A file that is known to
 * crash the indexer counts only where there is no other. */
#ifndef TS_CANDIDATES_H
#define TS_CANDIDATES_H

#include "daemon/store/catalog.h"

/** Fill the empty @p candidates in the order of ts_catalog_find_by_key(), and mark the files of
 * other builds as `conflicting`. A NULL @p build_id has none. */
ts_must_check struct ts_error *ts_candidates_find(struct ts_store *store, const char *space,
						  const char *build_id,
						  struct ts_file_vector *candidates);
/** Whether a file, which need not be one of them, is of another build than the build-id's. */
bool ts_candidates_conflict(const struct ts_file_vector *candidates, const struct ts_digest *digest,
			    const struct ts_file_info *info);

/** The one stored build-id that Breakpad's @p debug_id, of either case, fits. That holds only its
 * first 16 bytes. Otherwise TS_ERROR_MISSING or TS_ERROR_CONFLICT. */
ts_must_check struct ts_error *ts_debug_id_find(struct ts_store *store, const char *space,
						const char *debug_id, struct ts_id *ret);

/** The key of the index that is made from these files, in this order. */
struct ts_digest ts_index_key(const struct ts_file *const *files, size_t count);

#endif
