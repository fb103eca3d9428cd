#include "daemon/store/rows/files.h"

#include <stdio.h>

#include "common/log.h"
#include "daemon/store/rows/uploads.h"

enum {
	LEAST_CHARGE = 4096 /* As in the schemas. */
};

static struct ts_error *read_file(struct ts_query *row, struct ts_file_vector *files)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = malloc(sizeof(*file));
	if (!file)
		return &ts_enomem;
	*file = (struct ts_file){ .id = ts_column_int(row, 0),
				  .name = strdup(ts_column_text(row, 2)),
				  .size = ts_column_int(row, 3),
				  .keep = ts_column_int(row, 4),
				  .own = ts_column_int(row, 5),
				  .since = ts_column_int(row, 6),
				  .uploaded_at = ts_column_int(row, 11),
				  .build_count = ts_column_int(row, 12),
				  .builds = strdup(ts_column_text(row, 13)),
				  .title = strdup(ts_column_text(row, 14)),
				  .bindings = strdup(ts_column_text(row, 15)),
				  .has_link = ts_column_int(row, 16),
				  .shared_at = ts_column_int(row, 17) };
	snprintf(file->digest.text, sizeof(file->digest.text), "%s", ts_column_text(row, 1));
	snprintf(file->space, sizeof(file->space), "%s", ts_column_text(row, 9));
	snprintf(file->owner, sizeof(file->owner), "%s", ts_column_text(row, 10));
	/* SQLite gives no text if it runs out of memory. */
	struct ts_text json = ts_text_of(ts_column_text(row, 7));
	if (!file->name || !file->builds || !file->title || !file->bindings || !json.size ||
	    !ts_file_vector_reserve(files, 1))
		return &ts_enomem;
	struct ts_error *err = ts_file_info_parse(json, (int)ts_column_int(row, 8), &file->info);
	if (!err)
		files->data[files->size++] = ts_steal(file);
	return err;
}

void ts_rows_read_files(struct ts_session *session, struct ts_query *row,
			struct ts_file_vector *files)
{
	while (ts_next_row(session, row))
		ts_session_fail(session, read_file(row, files));
}

void ts_rows_search(struct ts_session *session, const struct ts_search *search,
		    struct ts_file_vector *files)
{
	struct ts_sql_value space = ts_sql_text(search->space), key = ts_sql_text(search->key);
	struct ts_query *row;
	if (search->type)
		row = ts_query(session,
			       "SELECT " TS_FILE_COLUMNS " FROM files WHERE digest = ?2 AND "
			       "space IN (?1, 'shared') AND type = ?3 AND NOT lost "
			       "ORDER BY own DESC LIMIT 1",
			       space, key, ts_sql_text(search->type));
	else
		row = ts_query(session,
			       "SELECT " TS_FILE_COLUMNS " FROM file_keys CROSS JOIN files "
			       "WHERE id = file AND key = ?2 AND space IN (?1, 'shared') AND "
			       "NOT lost ORDER BY own DESC, keep DESC, stored_at DESC, digest",
			       space, key);
	ts_rows_read_files(session, row, files);
}

void ts_rows_count(struct ts_session *session, const char *space, struct ts_store_usage *usage)
{
	struct ts_query *row = ts_query(
		session,
		"SELECT sum(binaries), sum(traces), sum(data_size), "
		"(SELECT count(*) FILTER (WHERE space IN (?1, 'shared')) FROM files WHERE lost), "
		"(SELECT count(*) FROM files WHERE lost), "
		"(SELECT data_bytes FROM spaces WHERE space = ?1), "
		"(SELECT sum(data_bytes) FROM spaces) FROM tallies WHERE space IN (?1, 'shared')",
		ts_sql_text(space));
	if (!ts_next_row(session, row))
		return;
	usage->binaries = ts_column_int(row, 0);
	usage->traces = ts_column_int(row, 1);
	usage->data_bytes = ts_column_int(row, 2);
	usage->lost_files = ts_column_int(row, 3);
	usage->total_lost_files = ts_column_int(row, 4);
	usage->quota_bytes = ts_column_int(row, 5);
	usage->total_data_bytes = ts_column_int(row, 6);
}

uint64_t ts_rows_charge(const struct ts_new_row *row)
{
	uint64_t json = strlen(row->file->info->json), size = row->size > json ? row->size : json;
	return size > LEAST_CHARGE ? size : LEAST_CHARGE;
}

/* A time from another clock must not make a file younger than those that follow it. */
static struct ts_sql_value time_or_now(const struct ts_session *session,
				       const struct ts_new_row *row, int64_t time)
{
	return ts_sql_int(time && (row->has_exact_times || time < session->now) ? time
										: session->now);
}

void ts_rows_insert(struct ts_session *session, const struct ts_new_row *row)
{
	const struct ts_new_file *file = row->file;
	struct ts_sql_value digest = ts_sql_text(row->digest.text),
			    space = ts_sql_text(file->space), type = ts_sql_text(file->type),
			    kept_at = time_or_now(session, row, row->kept_at);
	if (file->only_mends &&
	    ts_query_int(
		    session,
		    "SELECT 1 FROM files WHERE digest = ?1 AND space = ?2 AND type = ?3 AND lost",
		    digest, space, type)) {
		ts_rows_clear_lost(session, row->digest.text);
		return;
	}
	ts_execute(session,
		   "INSERT INTO files (digest, space, type, name, size, keep, build_id, facts, "
		   "facts_version, since, stored_at, used_at, kept_at, uploaded_at) VALUES "
		   "(?1, ?2, ?3, coalesce(?4, ''), ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14) "
		   "ON CONFLICT (digest, space, type) DO UPDATE SET "
		   "name = coalesce(?4, files.name), keep = files.keep OR ?6, "
		   "facts = ?8, facts_version = ?9, used_at = ?12, "
		   "since = CASE WHEN ?6 > files.keep THEN ?10 ELSE files.since END, "
		   "stored_at = CASE WHEN ?6 < files.keep THEN files.stored_at ELSE ?11 END, "
		   "kept_at = CASE WHEN ?6 THEN ?13 ELSE files.kept_at END, "
		   "uploaded_at = CASE WHEN files.keep THEN files.uploaded_at ELSE ?14 END",
		   digest, space, type, ts_sql_text(file->name), ts_sql_int((int64_t)row->size),
		   ts_sql_bool(file->keep), ts_sql_text(file->info->build_id),
		   ts_sql_text(file->info->json), ts_sql_int(file->info->version),
		   time_or_now(session, row, row->since), time_or_now(session, row, row->stored_at),
		   time_or_now(session, row, row->used_at), kept_at,
		   ts_sql_int(row->stored_at ? row->stored_at : ts_calendar_time()));
	ts_rows_clear_lost(session, row->digest.text);
	if (!file->keys && !file->keep)
		return;
	int64_t id = ts_query_int(
		session, "SELECT id FROM files WHERE digest = ?1 AND space = ?2 AND type = ?3",
		digest, space, type);
	if (file->keys)
		ts_rows_add_keys(session, id, file->keys);
	struct ts_origin unknown = { .uploaded_at = row->stored_at, .kept_at = kept_at.number };
	if (file->keep && !row->has_own_uploads)
		ts_rows_add_upload(session, file->space, id,
				   file->origin ? file->origin : &unknown);
}

void ts_rows_add_keys(struct ts_session *session, int64_t file, const struct ts_string_set *keys)
{
	/* Without a WHERE, SQLite would read the ON as that of a join. */
	ts_execute_for_all(session,
			   "INSERT INTO file_keys SELECT DISTINCT column1, ?1 FROM " TS_SQL_BATCH
			   " WHERE TRUE ON CONFLICT DO NOTHING",
			   ts_sql_int(file), keys);
}

void ts_rows_keep(struct ts_session *session, const struct ts_file *file,
		  const struct ts_origin *origin)
{
	if (!ts_query_int(session, "SELECT 1 FROM files WHERE id = ?1 AND digest = ?2",
			  ts_sql_int(file->id), ts_sql_text(file->digest.text)))
		ts_session_fail(session,
				ts_error_format(TS_ERROR_UNAVAILABLE,
						"a file has just left the store; upload it again"));
	ts_execute(session,
		   "UPDATE files SET keep = TRUE, since = CASE WHEN keep THEN since ELSE ?1 END, "
		   "kept_at = ?1 WHERE id = ?2",
		   ts_sql_int(session->now), ts_sql_int(file->id));
	ts_rows_add_upload(session, file->space, file->id, origin);
}

/* A name could hold control characters. */
void ts_rows_append_label(struct ts_buffer *out, struct ts_query *row)
{
	const char *name = ts_column_text(row, 1), *end = name;
	while (*end >= ' ' && *end <= '~')
		end++;
	bool is_shown = *name && !*end;
	ts_buffer_format(out, "%s%s%s of %s", ts_column_text(row, 0), is_shown ? " " : "",
			 is_shown ? name : "", ts_column_text(row, 2));
}

void ts_rows_describe(struct ts_session *session, const char *digest, struct ts_buffer *out)
{
	struct ts_query *row = ts_query(
		session,
		"SELECT type, name, space FROM files WHERE digest = ?1 AND keep ORDER BY id",
		ts_sql_text(digest));
	for (const char *separator = ""; ts_next_row(session, row); separator = ", ") {
		ts_buffer_string(out, separator);
		ts_rows_append_label(out, row);
	}
	if (!ts_buffer_c_string(out))
		ts_session_fail(session, &ts_enomem);
}

bool ts_rows_mark_lost(struct ts_session *session, const char *digest, const char *remedy)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer labels = { 0 };
	struct ts_sql_value value = ts_sql_text(digest);
	if (ts_query_int(session, "SELECT 1 FROM files WHERE digest = ?1 AND keep AND NOT lost",
			 value))
		ts_rows_describe(session, digest, &labels);
	if (labels.size && !session->error)
		ts_log("the stored file %s, the %s, is lost; %s", digest, labels.data, remedy);
	ts_execute(session, "UPDATE files SET lost = TRUE WHERE digest = ?1 AND keep", value);
	ts_execute(session, "DELETE FROM files WHERE digest = ?1 AND NOT keep", value);
	return labels.size;
}

void ts_rows_clear_lost(struct ts_session *session, const char *digest)
{
	ts_execute(session, "UPDATE files SET lost = FALSE WHERE digest = ?1 AND lost",
		   ts_sql_text(digest));
}

bool ts_rows_add_up(struct ts_session *session)
{
	return !ts_query_int(session,
			     "SELECT 1 FROM (SELECT space, keep, charge FROM files UNION ALL "
			     "SELECT space, TRUE, -data_bytes FROM spaces UNION ALL "
			     "SELECT space, FALSE, -cache_bytes FROM spaces) AS charges "
			     "GROUP BY space, keep HAVING sum(charge) != 0");
}
