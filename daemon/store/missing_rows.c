#include "daemon/store/missing_rows.h"

#include "daemon/store/internal.h"
#include "daemon/store/rows/uploads.h"
#include "daemon/store/rows/whole.h"
#include "daemon/store/source.h"

void ts_missing_rows_deinit(struct ts_missing_rows *rows)
{
	ts_u64_vector_deinit(&rows->ids);
	ts_u64_vector_deinit(&rows->common_ids);
	ts_string_set_deinit(&rows->digests);
}

static struct ts_sql_value text_at(struct ts_query *row, int column)
{
	return ts_sql_text(ts_column_text(row, column));
}

struct ts_error *ts_missing_rows_find(struct ts_database *backup, struct ts_database *catalog,
				      struct ts_missing_rows *rows)
{
	struct ts_session from = ts_session_begin(backup, TS_SESSION_READ),
			  to = ts_session_begin(catalog, TS_SESSION_READ);
	struct ts_query *row = ts_query(
		&from, "SELECT digest, space, type, since, id FROM files WHERE +keep ORDER BY id");
	while (ts_next_row(&from, row) && !to.error) {
		if (ts_query_int(
			    &to,
			    "SELECT 1 FROM removals WHERE (digest, space, type) = (?1, ?2, ?3) "
			    "AND since >= ?4",
			    text_at(row, 0), text_at(row, 1), text_at(row, 2),
			    ts_sql_int(ts_column_int(row, 3))))
			continue;
		bool is_common = ts_query_int(
			&to,
			"SELECT 1 FROM files WHERE (digest, space, type) = (?1, ?2, ?3) AND keep",
			text_at(row, 0), text_at(row, 1), text_at(row, 2));
		if (!ts_u64_vector_append(is_common ? &rows->common_ids : &rows->ids,
					  ts_column_int(row, 4)))
			ts_session_fail(&from, &ts_enomem);
		if (!is_common)
			ts_collect_digest(&from, row, &rows->digests);
	}
	ts_session_fail(&from, ts_session_finish(&to));
	return ts_session_finish(&from);
}

static void copy_row(struct ts_session *from, struct ts_session *to, int64_t id)
{
	ts_cleanup(ts_whole_row_deinit) struct ts_whole_row whole = { 0 };
	ts_rows_read_whole(from, id, &whole);
	whole.row.kept_at = 0; /* Its retention starts anew. */
	ts_vector_for_each (upload, &whole.uploads)
		upload->kept_at = 0;
	whole.row.has_exact_times = true;
	if (!from->error)
		ts_rows_write_whole(to, &whole);
}

/* A build of which the same store has nothing left may have been deleted on purpose. */
static bool lacks_upload(struct ts_session *to, const struct ts_whole_row *whole, int64_t file,
			 const struct ts_origin *upload, bool is_same_store)
{
	struct ts_sql_value space = ts_sql_text(whole->file.space),
			    trace = ts_sql_text(upload->trace);
	int64_t build = ts_query_int(
		to, "SELECT id FROM builds WHERE (space, owner, labels, trace) = (?1, ?2, ?3, ?4)",
		space, ts_sql_text(upload->owner), ts_sql_text(upload->labels), trace);
	if (!build)
		return !is_same_store ||
		       ts_query_int(to,
				    "SELECT 1 FROM files WHERE digest = ?1 AND space = ?2 AND keep",
				    trace, space);
	return !ts_query_int(to, "SELECT 1 FROM uploads WHERE file = ?1 AND build = ?2",
			     ts_sql_int(file), ts_sql_int(build));
}

/* Or the file would go with the later build that has brought it again. */
static void copy_uploads(struct ts_session *from, struct ts_session *to, int64_t id,
			 bool is_same_store)
{
	ts_cleanup(ts_whole_row_deinit) struct ts_whole_row whole = { 0 };
	ts_rows_read_whole(from, id, &whole);
	if (from->error)
		return;
	int64_t file = ts_rows_find_whole(to, &whole);
	/* Release 0.1.0 recorded none. */
	if (!whole.uploads.size && !is_same_store)
		ts_rows_add_upload(to, whole.file.space, file, NULL);
	ts_vector_for_each (upload, &whole.uploads) {
		upload->kept_at = 0;
		if (lacks_upload(to, &whole, file, upload, is_same_store))
			ts_rows_add_upload(to, whole.file.space, file, upload);
	}
}

struct ts_error *ts_missing_rows_copy(struct ts_database *backup, struct ts_database *catalog,
				      const struct ts_missing_rows *rows)
{
	struct ts_error *err = ts_clock_resume(catalog);
	if (err)
		return err;
	struct ts_session from = ts_session_begin(backup, TS_SESSION_READ),
			  to = ts_session_begin(catalog, TS_SESSION_WRITE_DURABLY);
	ts_vector_for_each (id, &rows->ids)
		copy_row(&from, &to, (int64_t)*id);
	bool is_same_store = ts_query_int(&from, "SELECT id FROM origin") ==
			     ts_query_int(&to, "SELECT id FROM origin");
	for (size_t i = 0; rows->ids.size && i < rows->common_ids.size; i++)
		copy_uploads(&from, &to, (int64_t)rows->common_ids.data[i], is_same_store);
	ts_session_fail(&to, ts_session_finish(&from));
	return ts_session_finish(&to);
}
