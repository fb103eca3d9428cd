#include "daemon/store/rows/whole.h"

#include <stdio.h>

#include "daemon/store/notes.h"
#include "daemon/store/rows/uploads.h"

static bool read_upload(struct ts_query *row, struct ts_origin_vector *uploads)
{
	char *owner;
	if (!ts_origin_vector_reserve(uploads, 1) ||
	    asprintf(&owner, "%s%c%s%c%s", ts_column_text(row, 0), 0, ts_column_text(row, 1), 0,
		     ts_column_text(row, 2)) < 0)
		return false;
	const char *labels = owner + strlen(owner) + 1;
	uploads->data[uploads->size++] = (struct ts_origin){ .owner = owner,
							     .labels = labels,
							     .trace = labels + strlen(labels) + 1,
							     .is_exempt = ts_column_int(row, 3),
							     .uploaded_at = ts_column_int(row, 4),
							     .kept_at = ts_column_int(row, 5) };
	return true;
}

static void read_uploads(struct ts_session *session, int64_t id, struct ts_origin_vector *uploads)
{
	struct ts_query *row =
		ts_query(session,
			 "SELECT owner, labels, trace, is_exempt, u.uploaded_at, kept_at "
			 "FROM uploads AS u JOIN builds ON id = build WHERE file = ?1",
			 ts_sql_int(id));
	while (ts_next_row(session, row))
		if (!read_upload(row, uploads))
			ts_session_fail(session, &ts_enomem);
}

void ts_rows_read_whole(struct ts_session *session, int64_t id, struct ts_whole_row *whole)
{
	/* A backup is only read, so one from release 0.1.0 has not been migrated. */
	bool has_uploads =
		ts_query_int(session, "SELECT 1 FROM sqlite_master WHERE name = 'uploads'");
	ts_rows_read_files(
		session,
		has_uploads
			? ts_query(session, "SELECT " TS_FILE_COLUMNS " FROM files WHERE id = ?2",
				   ts_sql_text(""), ts_sql_int(id))
			: ts_query(session,
				   "SELECT id, digest, name, size, keep, 0, since, facts, "
				   "facts_version, space, '', 0, 0, '', '', '', 0, 0 FROM files "
				   "WHERE id = ?1",
				   ts_sql_int(id)),
		&whole->files);
	struct ts_query *row =
		ts_query(session, "SELECT type, stored_at, kept_at FROM files WHERE id = ?1",
			 ts_sql_int(id));
	if (!ts_next_row(session, row) || !whole->files.size) {
		ts_session_fail(session,
				ts_error_format(TS_ERROR_MISSING,
						"a file has just left the store; upload it again"));
		return;
	}
	const struct ts_file *file = whole->files.data[0];
	snprintf(whole->type, sizeof(whole->type), "%s", ts_column_text(row, 0));
	whole->file =
		(struct ts_new_file){ file->space,  whole->type,	file->name,
				      .keep = true, .info = file->info, .keys = &whole->keys };
	whole->row = (struct ts_new_row){
		&whole->file, file->digest,	     file->size,
		file->since,  ts_column_int(row, 1), .kept_at = ts_column_int(row, 2)
	};
	ts_collect_texts(
		session,
		ts_query(session, "SELECT key FROM file_keys WHERE file = ?1", ts_sql_int(id)),
		&whole->keys);
	if (has_uploads)
		read_uploads(session, id, &whole->uploads);
	whole->row.has_own_uploads = whole->uploads.size;
}

void ts_whole_row_deinit(struct ts_whole_row *whole)
{
	ts_files_deinit(&whole->files);
	ts_string_set_deinit(&whole->keys);
	ts_vector_for_each (upload, &whole->uploads)
		free((char *)upload->owner);
	ts_origin_vector_deinit(&whole->uploads);
}

int64_t ts_rows_find_whole(struct ts_session *session, const struct ts_whole_row *whole)
{
	return ts_query_int(
		session,
		"SELECT id FROM files WHERE digest = ?1 AND space = ?2 AND type = ?3 AND keep",
		ts_sql_text(whole->row.digest.text), ts_sql_text(whole->file.space),
		ts_sql_text(whole->type));
}

static void write_notes(struct ts_session *session, int64_t id, const struct ts_file *file)
{
	struct ts_digest link = ts_link_id(file->space, file->digest.text);
	ts_execute(session,
		   "UPDATE files SET title = ?2, bindings = ?3, link_id = ?4, shared_at = "
		   "nullif(?5, 0) "
		   "WHERE id = ?1 AND link_id IS NULL",
		   ts_sql_int(id), ts_sql_text(file->title), ts_sql_text(file->bindings),
		   ts_sql_text(link.text), ts_sql_int(file->shared_at));
}

void ts_rows_write_whole(struct ts_session *session, const struct ts_whole_row *whole)
{
	if (!ts_rows_find_whole(session, whole))
		ts_rows_insert(session, &whole->row);
	int64_t id = ts_rows_find_whole(session, whole);
	ts_rows_add_keys(session, id, &whole->keys);
	ts_rows_clear_lost(session, whole->row.digest.text);
	ts_vector_for_each (upload, &whole->uploads)
		ts_rows_add_upload(session, whole->file.space, id, upload);
	if (whole->files.data[0]->has_link)
		write_notes(session, id, whole->files.data[0]);
}
