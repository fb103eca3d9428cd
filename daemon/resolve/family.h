/** @file
 * The files under one build-id. Two builds can share one, so it belongs to the senior of them: the
 * caller's own before a shared one, data before cache, and then whichever came first. A file
 * that is known to crash the indexer counts only where there is no other. */
#ifndef TS_FAMILY_H
#define TS_FAMILY_H

#include "daemon/store/catalog.h"

/** Fill the empty @p family in the order of ts_catalog_find_by_key(), and mark the files of other
 * builds as `conflicting`. A NULL @p build_id has none. */
ts_must_check struct ts_error *ts_family_find(struct ts_store *store, const char *space,
					      const char *build_id, struct ts_file_vector *family);
/** Whether a file, which need not be a member, is of another build than the build-id's. */
bool ts_family_disowns(const struct ts_file_vector *family, const struct ts_digest *digest,
		       const json_t *facts);

/** The key of the index that is made from these files, in this order. */
struct ts_digest ts_index_key(const struct ts_file *const *files, size_t count);

#endif
