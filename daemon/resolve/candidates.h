/** @file
 * The files under one build-id. Two builds can share one, so it belongs to the caller's own before
 * a shared one, to data before cache, and then to whichever came first. A file that is known to
 * crash the indexer counts only where there is no other.
 *
 * One that was published without a token may fill a gap, but never takes the place of a file that
 * a token published, that the daemon can fetch, or that came before it. */
#ifndef TS_CANDIDATES_H
#define TS_CANDIDATES_H

#include "daemon/store/catalog.h"

/** Whether a file that was found for @p space is shared data that came with a token. */
bool ts_file_is_trusted(const struct ts_file *file, const char *space);
bool ts_any_file_is_trusted(const struct ts_file_vector *files, const char *space);

/** Of the files under one key, from @p first on, drop the anonymous ones if @p only_trusted or if
 * another is trusted. Otherwise put the oldest of them first. */
void ts_demote_anonymous(struct ts_file_vector *files, size_t first, const char *space,
			 bool only_trusted);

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
