/** @file
 * The SQL for builds and their uploads, which hold the files of data. See files.h. */
#ifndef TS_UPLOAD_ROWS_H
#define TS_UPLOAD_ROWS_H

#include "daemon/store/builds.h"
#include "daemon/store/database.h"

/** Record or renew the upload of the file @p file, which is data of @p space. */
void ts_rows_add_upload(struct ts_session *session, const char *space, int64_t file,
			const struct ts_origin *origin);
/** Bring what the rows of @p files say of their uploads up to date. */
void ts_rows_summarize(struct ts_session *session, const struct ts_u64_vector *files);
void ts_rows_exempt(struct ts_session *session, int64_t build, bool is_exempt);

void ts_rows_choose_builds(struct ts_session *session, const struct ts_build_choice *choice,
			   struct ts_u64_vector *builds);
/** Append conditions, each after an AND, on the row @p alias of `builds`. */
void ts_append_build_condition(struct ts_buffer *sql, struct ts_sql_values *values,
			       const char *alias, const char *labels, const char *owner);

#endif
