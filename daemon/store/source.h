/** @file
 * A state folder or a backup, opened only to be read. While it is open, a daemon that runs on it
 * removes no file, so every row that is read finds its bytes. */
#ifndef TS_SOURCE_H
#define TS_SOURCE_H

#include "common/hash.h"
#include "daemon/store/sqlite.h"

struct ts_source {
	const char *path;
	int files;
	struct ts_database *catalog;
	bool is_replica; /* Its data is in a bucket. */
};

/** Call ts_source_deinit() even after an error. */
ts_must_check struct ts_error *ts_source_init(struct ts_source *source, const char *path);
/** The same, but a damaged catalog and a replica's folder are refused. */
ts_must_check struct ts_error *ts_source_init_with_data(struct ts_source *source, const char *path,
							bool is_backup);
void ts_source_deinit(struct ts_source *source);

/** Read the file @p digest, writing it to @p copy_fd unless that is negative. Bytes that are gone
 * or wrong are TS_ERROR_DAMAGED. */
ts_must_check struct ts_error *ts_source_read_file(const struct ts_source *source,
						   const char *digest, int copy_fd);

/** Copy the file @p digest into @p target if it is sound, by way of the file @p scratch in the
 * folder @p scratch_folder. The caller syncs the target's files/. */
ts_must_check struct ts_error *ts_source_copy_file(const struct ts_source *source,
						   const char *digest, int scratch_folder,
						   const char *scratch,
						   const struct ts_source *target);

/** Add the row's first column to @p digests. It may name a file, so all else is TS_ERROR_DAMAGED.
 */
void ts_collect_digest(struct ts_session *session, struct ts_query *row,
		       struct ts_string_set *digests);
/** The digests of a catalog's data. */
ts_must_check struct ts_error *ts_list_data(struct ts_database *catalog,
					    struct ts_string_set *digests);
/** Run SQLite's own checks, of pages, indexes and references. A fault is TS_ERROR_DAMAGED. */
ts_must_check struct ts_error *ts_check_structure(struct ts_database *database, const char *name);

#endif
