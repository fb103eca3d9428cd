#include "daemon/store/notes.h"

#include "daemon/store/internal.h"
#include "daemon/store/rows/removals.h"

struct ts_digest ts_link_id(const char *space, const char *digest)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, "link");
	ts_hasher_field(&hasher, space);
	ts_hasher_field(&hasher, digest);
	return ts_hasher_finish(&hasher);
}

struct ts_error *ts_notes_parse_bindings(const char *text, json_t **ret)
{
	struct ts_error *err = ts_json_parse(ts_text_of(*text ? text : "{}"), NULL, NULL, ret);
	return err || json_is_object(*ret)
		       ? err
		       : ts_error_format(
				 TS_ERROR_DAMAGED,
				 "the catalog's bindings of a trace are damaged; delete the "
				 "trace, and upload it again");
}

static struct ts_error *merge_bindings(const char *stored, const struct ts_note_change *change,
				       struct ts_buffer *out)
{
	ts_cleanup_json json_t *bindings = NULL;
	struct ts_error *err = ts_notes_parse_bindings(stored, &bindings);
	if (err)
		return err;
	const char *module;
	json_t *binary;
	json_object_foreach (change->bindings, module, binary) {
		if (change->only_adds && json_object_get(bindings, module))
			continue;
		if (json_is_null(binary))
			json_object_del(bindings, module);
		else if (json_object_set(bindings, module, binary) < 0)
			return &ts_enomem;
	}
	if ((json_object_size(bindings) && !ts_json_dump(bindings, JSON_COMPACT, out)) ||
	    !ts_buffer_c_string(out))
		return &ts_enomem;
	return out->size <= TS_MAX_BINDINGS_SIZE
		       ? NULL
		       : ts_error_format(TS_ERROR_TOO_LARGE,
					 "the trace's bindings take more than %d bytes; bind fewer "
					 "modules",
					 TS_MAX_BINDINGS_SIZE);
}

static void write_notes(struct ts_session *session, void *context,
			__attribute__((unused)) struct ts_string_set *digests)
{
	const struct ts_note_change *change = context;
	struct ts_query *row = ts_query(session,
					"SELECT id, bindings, title FROM files "
					"WHERE digest = ?1 AND space = ?2 AND type = 'trace'",
					ts_sql_text(change->digest), ts_sql_text(change->space));
	if (!ts_next_row(session, row)) {
		ts_session_fail(session,
				ts_error_format(TS_ERROR_NOT_FOUND,
						"the trace has just left the store; upload "
						"it again"));
		return;
	}
	struct ts_sql_value id = ts_sql_int(ts_column_int(row, 0));
	const char *title = change->only_adds && *ts_column_text(row, 2) ? NULL : change->title;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bindings = { 0 };
	ts_session_fail(session, merge_bindings(ts_column_text(row, 1), change, &bindings));
	struct ts_digest link = ts_link_id(change->space, change->digest);
	ts_execute(session,
		   "UPDATE files SET title = coalesce(?2, title), bindings = ?3, link_id = ?4, "
		   "shared_at = CASE WHEN ?5 THEN coalesce(shared_at, ?7) WHEN NOT ?6 THEN "
		   "shared_at END WHERE id = ?1",
		   id, ts_sql_text(title), ts_sql_text(bindings.data), ts_sql_text(link.text),
		   ts_sql_bool(change->sharing == TS_SHARING_BEGINS),
		   ts_sql_bool(change->sharing == TS_SHARING_ENDS), ts_sql_int(session->now));
}

struct ts_error *ts_notes_change(struct ts_store *store, const struct ts_note_change *change)
{
	struct ts_note_change context = *change;
	return store->catalog_ops->change(store, write_notes, &context);
}

struct release {
	const char *space, *trace;
	const struct ts_string_set *needed;
};

static void release_binaries(struct ts_session *session, void *context,
			     struct ts_string_set *digests)
{
	const struct release *release = context;
	ts_rows_release_for_trace(session, release->space, release->trace, release->needed,
				  digests);
}

struct ts_error *ts_notes_release_binaries(struct ts_store *store, const char *space,
					   const char *digest, const struct ts_string_set *needed)
{
	return store->catalog_ops->change(store, release_binaries,
					  &(struct release){ space, digest, needed });
}

struct ts_error *ts_notes_follow_link(struct ts_store *store, const char *space, bool sees_shares,
				      const char *id, struct ts_file **ret)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_session session = ts_catalog_begin_reading(store);
	ts_rows_read_files(
		&session,
		ts_query(&session,
			 "SELECT " TS_FILE_COLUMNS " FROM (SELECT id AS file FROM files WHERE "
			 "link_id = ?2 UNION SELECT id FROM files WHERE digest = ?2 AND shared_at "
			 "IS "
			 "NOT NULL) AS linked CROSS JOIN files WHERE id = file AND NOT lost AND "
			 "(space IN (?1, 'shared') OR (?3 AND shared_at IS NOT NULL)) "
			 "ORDER BY shared_at, id LIMIT 1",
			 ts_sql_text(space), ts_sql_text(id), ts_sql_bool(sees_shares)),
		&files);
	struct ts_error *err = ts_session_finish(&session);
	if (!err)
		*ret = files.size ? ts_steal(files.data[0]) : NULL;
	return err;
}
