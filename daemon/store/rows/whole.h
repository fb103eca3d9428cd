/** @file
 * A row of data with all that belongs to it, on its way from a catalog in SQLite to another. */
#ifndef TS_WHOLE_ROW_H
#define TS_WHOLE_ROW_H

#include "daemon/store/rows/files.h"

TS_DEFINE_VECTOR(ts_origin_vector, struct ts_origin)

/** It points into itself. */
struct ts_whole_row {
	struct ts_new_row row;
	struct ts_file_vector files; /* Just this one. */
	struct ts_new_file file;
	struct ts_string_set keys;
	struct ts_origin_vector uploads; /* Each owns its texts, which begin at `owner`. */
	char type[16];
};

/** Fills the zeroed @p whole. The error is TS_ERROR_MISSING if there is no such row. */
void ts_rows_read_whole(struct ts_session *session, int64_t id, struct ts_whole_row *whole);
void ts_whole_row_deinit(struct ts_whole_row *whole);

/** The id of the same data in another catalog, or 0. */
int64_t ts_rows_find_whole(struct ts_session *session, const struct ts_whole_row *whole);
/** Data that is there already keeps its name, times and notes, and gains keys and uploads. */
void ts_rows_write_whole(struct ts_session *session, const struct ts_whole_row *whole);

#endif
