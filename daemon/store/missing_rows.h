/** @file
 * The data that a backup's catalog has and a store's lacks, although nobody removed it: the store
 * was restored from an older backup, say, or started anew. */
#ifndef TS_MISSING_ROWS_H
#define TS_MISSING_ROWS_H

#include "common/vector.h"
#include "daemon/store/database.h"

struct ts_missing_rows {
	struct ts_u64_vector ids; /* In the backup. */
	struct ts_string_set digests;
	struct ts_u64_vector common_ids; /* Of the rows that both have. */
};

void ts_missing_rows_deinit(struct ts_missing_rows *rows);

/** @p backup may be of any version, while @p catalog has had all migrations. */
ts_must_check struct ts_error *ts_missing_rows_find(struct ts_database *backup,
						    struct ts_database *catalog,
						    struct ts_missing_rows *rows);
/** Add the rows and their keys to @p catalog, and give the builds among them the files that it has
 * already. Their retention starts anew. */
ts_must_check struct ts_error *ts_missing_rows_copy(struct ts_database *backup,
						    struct ts_database *catalog,
						    const struct ts_missing_rows *rows);

#endif
