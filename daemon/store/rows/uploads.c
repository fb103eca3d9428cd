#include "daemon/store/rows/uploads.h"

#include "daemon/store/labels.h"
#include "daemon/store/spaces.h"

enum {
	MAX_BUILDS_OF_A_FILE = 100000
};

#define UPLOADS_OF_FILE                                                                            \
	"FROM uploads AS u CROSS JOIN builds AS b WHERE file = files.id AND b.id = build "

void ts_rows_summarize(struct ts_session *session, const struct ts_u64_vector *files)
{
	for (size_t at = 0; at < files->size;)
		ts_next_int(
			session,
			ts_query_some_ids(
				session,
				"UPDATE files SET (uploaded_at, kept_at, is_exempt, build_count) = "
				"(SELECT max(u.uploaded_at), coalesce(max(u.kept_at), "
				"files.kept_at), "
				"count(*) > count(u.kept_at), count(*) FILTER (WHERE labels != "
				"'') " UPLOADS_OF_FILE "), owner = (SELECT b.owner " UPLOADS_OF_FILE
				"ORDER BY u.uploaded_at DESC, build DESC LIMIT 1), "
				"builds = coalesce((SELECT group_concat(item) FROM (SELECT '{' || "
				"description || ',\"uploaded_at\":' || (u.uploaded_at / 1000000) "
				"|| "
				"',\"exempt\":' || CASE WHEN b.is_exempt THEN 'true}' ELSE "
				"'false}' "
				"END AS item " UPLOADS_OF_FILE "AND labels != '' "
				"ORDER BY u.uploaded_at DESC, build DESC LIMIT 8) AS newest), '') "
				"WHERE id IN ",
				files, &at));
}

static void summarize_one(struct ts_session *session, uint64_t file)
{
	ts_rows_summarize(session, &(struct ts_u64_vector){ .data = &file, .size = 1 });
}

void ts_rows_exempt(struct ts_session *session, int64_t build, bool is_exempt)
{
	struct ts_sql_value id = ts_sql_int(build), value = ts_sql_bool(is_exempt);
	if (!ts_query_int(session, "SELECT 1 FROM builds WHERE id = ?1 AND is_exempt != ?2", id,
			  value))
		return;
	ts_execute(session, "UPDATE builds SET is_exempt = ?2 WHERE id = ?1", id, value);
	ts_execute(session,
		   "UPDATE uploads SET kept_at = CASE WHEN NOT ?2 THEN ?3 END WHERE build = ?1", id,
		   value, ts_sql_int(session->now));
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector files = { 0 };
	ts_collect_ints(session, ts_query(session, "SELECT file FROM uploads WHERE build = ?1", id),
			&files);
	ts_rows_summarize(session, &files);
}

static int64_t find_build(struct ts_session *session, const char *space,
			  const struct ts_origin *origin)
{
	return ts_query_int(session,
			    "SELECT id FROM builds "
			    "WHERE space = ?1 AND owner = ?2 AND labels = ?3 AND trace = ?4",
			    ts_sql_text(space), ts_sql_text(origin->owner),
			    ts_sql_text(origin->labels), ts_sql_text(origin->trace));
}

static int64_t add_build(struct ts_session *session, const char *space,
			 const struct ts_origin *origin)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer description = { 0 };
	struct ts_json json = { &description, false };
	ts_labels_write_json(origin->labels, &json);
	ts_json_string(&json, "owner", origin->owner);
	if (!ts_buffer_c_string(&description))
		ts_session_fail(session, &ts_enomem);
	ts_execute(session,
		   "INSERT INTO builds (space, owner, labels, trace, description, is_exempt, "
		   "uploaded_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0)",
		   ts_sql_text(space), ts_sql_text(origin->owner), ts_sql_text(origin->labels),
		   ts_sql_text(origin->trace), ts_sql_text(description.data),
		   ts_sql_bool(*origin->trace));
	int64_t build = find_build(session, space, origin);
	struct ts_sql_values lines = { .count = 0 };
	for (struct ts_text rest = ts_text_of(origin->labels); rest.size;)
		ts_execute(session, "INSERT INTO labels (space, label, build) VALUES (?1, ?2, ?3)",
			   ts_sql_text(space), ts_sql_line(&lines, &rest), ts_sql_int(build));
	return build;
}

static void join_build(struct ts_session *session, const char *space, int64_t file,
		       const struct ts_origin *origin)
{
	int64_t build = find_build(session, space, origin);
	if (!build && ts_query_int(session, "SELECT build_count FROM files WHERE id = ?1",
				   ts_sql_int(file)) >= MAX_BUILDS_OF_A_FILE)
		ts_session_fail(
			session,
			ts_error_format(TS_ERROR_QUOTA,
					"the file is in %d builds already; delete old ones, "
					"or start the daemon with --retention",
					MAX_BUILDS_OF_A_FILE));
	if (!build)
		build = add_build(session, space, origin);
	if (origin->is_exempt)
		ts_rows_exempt(session, build, true);
	ts_execute(session, "UPDATE builds SET uploaded_at = ?2 WHERE id = ?1 AND uploaded_at < ?2",
		   ts_sql_int(build), ts_sql_int(origin->uploaded_at));
	ts_execute(session,
		   "INSERT INTO uploads SELECT f.id, b.id, size, ?3, CASE WHEN NOT b.is_exempt "
		   "THEN ?4 "
		   "END FROM files AS f, builds AS b WHERE f.id = ?1 AND b.id = ?2 "
		   "ON CONFLICT (file, build) DO UPDATE SET uploaded_at = ?3, kept_at = "
		   "excluded.kept_at",
		   ts_sql_int(file), ts_sql_int(build), ts_sql_int(origin->uploaded_at),
		   ts_sql_int(origin->kept_at));
}

/* False if the other file is in no build. */
static bool join_builds_of(struct ts_session *session, const char *space, int64_t file,
			   const struct ts_origin *origin)
{
	int64_t other = ts_query_int(
		session,
		"SELECT id FROM files WHERE digest = ?1 AND space = ?2 AND EXISTS (SELECT 1 FROM "
		"uploads WHERE file = files.id) AND type = (SELECT type FROM files WHERE id = ?3)",
		ts_sql_text(origin->companion_of), ts_sql_text(space), ts_sql_int(file));
	if (other)
		ts_execute(session,
			   "INSERT INTO uploads SELECT f.id, build, f.size, ?3, CASE WHEN "
			   "u.kept_at IS "
			   "NOT NULL THEN ?4 END FROM files AS f, uploads AS u WHERE f.id = ?1 AND "
			   "file = ?2 ON CONFLICT (file, build) DO UPDATE SET kept_at = "
			   "excluded.kept_at",
			   ts_sql_int(file), ts_sql_int(other), ts_sql_int(origin->uploaded_at),
			   ts_sql_int(origin->kept_at));
	return other;
}

/* For as long as each of them holds the other file. */
static void join_served_builds(struct ts_session *session, const char *space, int64_t file,
			       const char *served)
{
	ts_execute(session,
		   "INSERT INTO uploads SELECT f.id, build, f.size, u.uploaded_at, u.kept_at "
		   "FROM files AS f CROSS JOIN files AS s CROSS JOIN uploads AS u WHERE f.id = ?1 "
		   "AND s.digest = ?2 AND s.space = ?3 AND s.type = f.type AND file = s.id "
		   "ON CONFLICT (file, build) DO NOTHING",
		   ts_sql_int(file), ts_sql_text(served), ts_sql_text(space));
}

void ts_rows_add_upload(struct ts_session *session, const char *space, int64_t file,
			const struct ts_origin *origin)
{
	bool is_shared = strcmp(space, TS_SHARED_SPACE) == 0;
	struct ts_origin whole = origin ? *origin : (struct ts_origin){ 0 };
	if (!whole.owner)
		whole.owner = is_shared ? "" : space;
	whole.labels = whole.labels ? whole.labels : "";
	whole.trace = whole.trace ? whole.trace : "";
	whole.kept_at = whole.kept_at ? whole.kept_at : session->now;
	whole.uploaded_at = whole.uploaded_at ? whole.uploaded_at : ts_calendar_time();

	/* Anyone may be anonymous, and so must not keep a farm from deleting its files. */
	bool is_anonymous = ts_space_is_anonymous(whole.owner);
	if (is_anonymous &&
	    ts_query_int(
		    session,
		    "SELECT 1 FROM uploads CROSS JOIN builds WHERE file = ?1 AND id = build AND "
		    "owner != ?2 LIMIT 1",
		    ts_sql_int(file), ts_sql_text(whole.owner)))
		return;
	if (!whole.companion_of || !join_builds_of(session, space, file, &whole))
		join_build(session, space, file, &whole);
	if (whole.serves && !is_anonymous)
		join_served_builds(session, space, file, whole.serves);
	if (is_shared && !is_anonymous && !whole.companion_of)
		ts_execute(
			session,
			"DELETE FROM uploads WHERE file = ?1 AND build IN (SELECT id FROM builds "
			"WHERE space = 'shared' AND owner = '" TS_ANONYMOUS_SPACE "')",
			ts_sql_int(file));
	summarize_one(session, file);
}

void ts_append_build_condition(struct ts_buffer *sql, struct ts_sql_values *values,
			       const char *alias, const char *labels, const char *owner)
{
	if (owner && *owner)
		ts_buffer_format(sql, " AND %s.owner = ?%d", alias,
				 ts_sql_parameter(values, ts_sql_text(owner)));
	for (struct ts_text rest = ts_text_of(labels); rest.size;)
		ts_buffer_format(
			sql,
			" AND (SELECT 1 FROM labels AS l WHERE l.build = %s.id AND label = "
			"?%d) IS NOT NULL",
			alias, ts_sql_parameter(values, ts_sql_line(values, &rest)));
}

void ts_rows_choose_builds(struct ts_session *session, const struct ts_build_choice *choice,
			   struct ts_u64_vector *builds)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer sql = { 0 };
	struct ts_sql_values values = { .count = 0 };
	struct ts_text first = ts_text_of(choice->labels);
	ts_sql_parameter(&values, ts_sql_text(choice->space));
	ts_sql_parameter(&values, ts_sql_line(&values, &first));
	ts_sql_parameter(&values, ts_sql_text(choice->is_exact ? choice->labels : NULL));
	ts_buffer_string(&sql,
			 "SELECT id FROM labels AS lead CROSS JOIN builds AS b WHERE lead.space "
			 "= ?1 AND lead.label = ?2 AND id = lead.build AND b.labels = "
			 "coalesce(?3, b.labels)");
	ts_append_build_condition(&sql, &values, "b", choice->labels, choice->owner);
	ts_collect_ints(session, ts_query_built(session, &sql, &values), builds);
}
