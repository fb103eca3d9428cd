/** @file
 * The SQL that takes files out of the catalog. See files.h.
 *
 * The digests of deleted rows are added to `digests`, and what happened to `report`. Either may be
 * NULL. Data goes on record as removed on purpose, and a trace releases its binaries. */
#ifndef TS_REMOVAL_ROWS_H
#define TS_REMOVAL_ROWS_H

#include "daemon/store/catalog.h"
#include "daemon/store/database.h"

/** Delete the rows whose id and digest a query gives. False if there are none. */
bool ts_rows_delete(struct ts_session *session, struct ts_query *row,
		    struct ts_string_set *digests);
bool ts_rows_remove(struct ts_session *session, const struct ts_removal *removal,
		    struct ts_string_set *digests);
/** With the files that no other upload holds. */
void ts_rows_remove_builds(struct ts_session *session, const struct ts_u64_vector *builds,
			   struct ts_string_set *digests, struct ts_removal_report *report);
/** Stop holding binaries for the trace, but for those in @p needed. */
void ts_rows_release_for_trace(struct ts_session *session, const char *space, const char *trace,
			       const struct ts_string_set *needed, struct ts_string_set *digests);

/** A dry run does all the work, and then fails its session with this code. */
#define TS_DRY_RUN TS_ERROR_PENDING
void ts_rows_end_dry_run(struct ts_session *session, const struct ts_removal_report *report);

/** Delete some of the data that is older than @p retention, and add a line about each to @p log.
 * False if nothing is left to do. */
bool ts_rows_expire(struct ts_session *session, int64_t retention, struct ts_string_set *digests,
		    struct ts_buffer *log);
/** Call it once the data is gone. */
void ts_log_expiry(const struct ts_buffer *log);
/** Bound the record of removals, by forgetting the oldest. */
void ts_rows_trim_removals(struct ts_session *session);

#endif
