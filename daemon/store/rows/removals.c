#include "daemon/store/rows/removals.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/log.h"
#include "daemon/store/rows/files.h"
#include "daemon/store/rows/uploads.h"

enum {
	MAX_REMOVALS = 1000000
};

static void add_text(struct ts_session *session, struct ts_string_set *set, const char *text)
{
	if (set && ts_string_set_add(set, ts_text_of(text)) == TS_NOT_FOUND)
		ts_session_fail(session, &ts_enomem);
}

static void add_id(struct ts_session *session, struct ts_u64_vector *ids, int64_t id)
{
	if (!ts_u64_vector_append(ids, id))
		ts_session_fail(session, &ts_enomem);
}

/* Takes a row of id, digest, name and size. */
static void report_file(struct ts_session *session, struct ts_removal_report *report,
			struct ts_query *row, bool is_deleted)
{
	if (!report)
		return;
	struct ts_removed_file file = { .size = ts_column_int(row, 3), .is_deleted = is_deleted };
	report->deleted_files += is_deleted;
	report->kept_files += !is_deleted;
	report->freed_bytes += is_deleted ? file.size : 0;
	snprintf(file.digest.text, sizeof(file.digest.text), "%s", ts_column_text(row, 1));
	snprintf(file.name, sizeof(file.name), "%s", ts_column_text(row, 2));
	if (report->files.size < TS_MAX_REPORTED_FILES &&
	    !ts_removed_file_vector_append(&report->files, file))
		ts_session_fail(session, &ts_enomem);
}

static void delete_ids(struct ts_session *session, const struct ts_u64_vector *ids)
{
	char record[400];
	snprintf(record, sizeof(record),
		 "INSERT INTO removals SELECT digest, space, type, since, %" PRId64 " FROM files "
		 "WHERE keep != FALSE AND id IN ",
		 session->now);
	for (size_t at = 0, same = 0; at < ids->size;) {
		ts_next_int(session, ts_query_ids_within(
					     session, record, ids, &same,
					     " ON CONFLICT (digest, space, type) DO UPDATE SET "
					     "removed_at = excluded.removed_at, since = CASE WHEN "
					     "excluded.since > removals.since THEN excluded.since "
					     "ELSE removals.since END"));
		ts_next_int(session,
			    ts_query_some_ids(session, "DELETE FROM files WHERE id IN ", ids, &at));
	}
}

/* The builds that hold binaries for any of the files @p ids. */
static void find_trace_builds(struct ts_session *session, const struct ts_u64_vector *ids,
			      struct ts_u64_vector *builds)
{
	for (size_t at = 0; at < ids->size;)
		ts_collect_ints(
			session,
			ts_query_some_ids(session,
					  "SELECT b.id FROM files AS f CROSS JOIN builds AS b "
					  "WHERE trace = digest AND b.space = f.space AND "
					  "type = 'trace' AND f.id IN ",
					  ids, &at),
			builds);
}

static int compare_ids(const void *a, const void *b)
{
	return TS_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Of @p files, which have lost an upload, those that have none left are added to @p unheld. */
static void sort_out(struct ts_session *session, struct ts_u64_vector *files,
		     struct ts_u64_vector *unheld, struct ts_string_set *digests,
		     struct ts_removal_report *report)
{
	ts_vector_sort(files, compare_ids);
	size_t distinct = 0;
	ts_vector_for_each (file, files)
		if (!distinct || *file != files->data[distinct - 1])
			files->data[distinct++] = *file;
	files->size = distinct;
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector held = { 0 };
	for (size_t at = 0; at < files->size;) {
		struct ts_query *row = ts_query_some_ids(session,
							 "SELECT id, digest, name, size, (SELECT 1 "
							 "FROM uploads WHERE file = files.id "
							 "LIMIT 1) FROM files WHERE id IN ",
							 files, &at);
		while (ts_next_row(session, row)) {
			bool is_held = ts_column_int(row, 4);
			report_file(session, report, row, !is_held);
			add_id(session, is_held ? &held : unheld, ts_column_int(row, 0));
			add_text(session, is_held ? NULL : digests, ts_column_text(row, 1));
		}
	}
	ts_rows_summarize(session, &held);
}

/* Adds the files that lose an upload to @p files. */
static void drop_uploads(struct ts_session *session, const struct ts_u64_vector *builds,
			 struct ts_u64_vector *files)
{
	for (size_t at = 0, same = 0; at < builds->size;) {
		ts_collect_ints(session,
				ts_query_some_ids(session,
						  "SELECT file FROM uploads WHERE build IN ",
						  builds, &same),
				files);
		ts_next_int(session,
			    ts_query_some_ids(session, "DELETE FROM uploads WHERE build IN ",
					      builds, &at));
	}
}

/* The second round is for the binaries of traces. Empties @p ids. */
static void delete_files(struct ts_session *session, struct ts_u64_vector *ids,
			 struct ts_string_set *digests, struct ts_removal_report *report)
{
	while (ids->size && !session->error) {
		ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector builds = { 0 };
		ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector released = { 0 };
		find_trace_builds(session, ids, &builds);
		delete_ids(session, ids);
		ids->size = 0;
		drop_uploads(session, &builds, &released);
		sort_out(session, &released, ids, digests, report);
	}
}

static bool delete_rows(struct ts_session *session, struct ts_query *row,
			struct ts_string_set *digests, struct ts_removal_report *report)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	while (ts_next_row(session, row)) {
		add_id(session, &ids, ts_column_int(row, 0));
		add_text(session, digests, ts_column_text(row, 1));
		report_file(session, report, row, true);
	}
	bool found = ids.size;
	delete_files(session, &ids, digests, report);
	return found && !session->error;
}

bool ts_rows_delete(struct ts_session *session, struct ts_query *row, struct ts_string_set *digests)
{
	return delete_rows(session, row, digests, NULL);
}

static void delete_unheld(struct ts_session *session, struct ts_u64_vector *files,
			  struct ts_string_set *digests, struct ts_removal_report *report)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector unheld = { 0 };
	sort_out(session, files, &unheld, digests, report);
	delete_files(session, &unheld, digests, report);
}

void ts_rows_remove_builds(struct ts_session *session, const struct ts_u64_vector *builds,
			   struct ts_string_set *digests, struct ts_removal_report *report)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector files = { 0 };
	drop_uploads(session, builds, &files);
	delete_unheld(session, &files, digests, report);
}

/* Takes rows of file and build. With @p spared, a third column is a digest that must not be in it.
 */
static bool release_uploads(struct ts_session *session, struct ts_query *row,
			    const struct ts_string_set *spared, struct ts_string_set *digests)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector files = { 0 };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector builds = { 0 };
	while (ts_next_row(session, row)) {
		if (spared &&
		    ts_string_set_find(spared, ts_text_of(ts_column_text(row, 2))) != TS_NOT_FOUND)
			continue;
		add_id(session, &files, ts_column_int(row, 0));
		add_id(session, &builds, ts_column_int(row, 1));
	}
	for (size_t i = 0; i < files.size && i < builds.size; i++)
		ts_execute(session, "DELETE FROM uploads WHERE file = ?1 AND build = ?2",
			   ts_sql_int((int64_t)files.data[i]), ts_sql_int((int64_t)builds.data[i]));
	delete_unheld(session, &files, digests, NULL);
	return files.size && !session->error;
}

void ts_rows_release_for_trace(struct ts_session *session, const char *space, const char *trace,
			       const struct ts_string_set *needed, struct ts_string_set *digests)
{
	release_uploads(
		session,
		ts_query(session,
			 "SELECT file, build, digest FROM builds AS b CROSS JOIN uploads CROSS "
			 "JOIN files AS f WHERE trace = ?2 AND b.space = ?1 AND build = b.id "
			 "AND f.id = file",
			 ts_sql_text(space), ts_sql_text(trace)),
		needed, digests);
}

#define NAMED                                                                                      \
	"named AS (SELECT id, digest, name, size FROM (SELECT id AS file FROM files "              \
	"WHERE digest = ?3 UNION SELECT id FROM files WHERE build_id = ?3) AS ids CROSS JOIN "     \
	"files WHERE id = file AND space = ?1 AND type = coalesce(?2, type)) "

bool ts_rows_remove(struct ts_session *session, const struct ts_removal *removal,
		    struct ts_string_set *digests)
{
	struct ts_sql_value space = ts_sql_text(removal->space), type = ts_sql_text(removal->type),
			    id = ts_sql_text(removal->id);
	int64_t builds =
		removal->spares_common_files
			? ts_query_int(session,
				       "WITH " NAMED
				       "SELECT count(DISTINCT build) FROM named CROSS JOIN uploads "
				       "CROSS JOIN builds AS b WHERE file = named.id AND b.id = "
				       "build AND labels != ''",
				       space, type, id)
			: 0;
	if (builds > 1)
		ts_session_fail(
			session,
			ts_error_format(TS_ERROR_IN_USE,
					"%s is in %" PRId64
					" builds; delete one of them by its labels, or take "
					"the file from all with force (--force)",
					removal->id, builds));
	struct ts_query *row = ts_query(
		session,
		"WITH " NAMED
		", owned AS (SELECT file FROM named JOIN file_keys ON key = ?4 || digest), "
		"still_needed AS (SELECT file FROM owned JOIN file_keys USING (file) "
		"  WHERE substr(key, 1, length(?5)) = ?5 OR EXISTS (SELECT 1 FROM files "
		"  WHERE space = ?1 AND digest = substr(key, length(?4) + 1) AND "
		"  id NOT IN (SELECT id FROM named))) "
		"SELECT id, digest, name, size FROM named UNION SELECT id, digest, name, size FROM "
		"owned CROSS JOIN files "
		"WHERE id = file AND space = ?1 AND id NOT IN (SELECT file FROM still_needed)",
		space, type, id, ts_sql_text(removal->owner_prefix),
		ts_sql_text(removal->independent_prefix));
	bool found = delete_rows(session, row, digests, removal->report);
	ts_rows_end_dry_run(session, removal->report);
	return found;
}

void ts_rows_end_dry_run(struct ts_session *session, const struct ts_removal_report *report)
{
	if (report && report->is_dry_run)
		ts_session_fail(session, ts_error_format(TS_DRY_RUN, "it was a dry run"));
}

/* A few at a time, so that uploads get their turns. */
#define EXPIRED                                                                                    \
	"FROM files WHERE keep AND NOT is_exempt AND kept_at < ?1 ORDER BY kept_at, id LIMIT 32"

bool ts_rows_expire(struct ts_session *session, int64_t retention, struct ts_string_set *digests,
		    struct ts_buffer *log)
{
	if (!retention)
		return false;
	struct ts_sql_value cutoff = ts_sql_int(session->now - (retention / 1000));
	struct ts_query *row =
		ts_query(session, "SELECT type, name, space, digest " EXPIRED, cutoff);
	for (; ts_next_row(session, row); ts_buffer_char(log, '\n')) {
		ts_buffer_format(log, "--retention removed %s, the ", ts_column_text(row, 3));
		ts_rows_append_label(log, row);
	}
	ts_session_fail(session, ts_buffer_check(log));
	if (ts_rows_delete(session, ts_query(session, "SELECT id, digest " EXPIRED, cutoff),
			   digests))
		return true;
	/* An old build also leaves the files that a later upload holds. */
	return release_uploads(
		session,
		ts_query(session,
			 "SELECT file, build FROM uploads AS u WHERE kept_at < ?1 AND (SELECT 1 "
			 "FROM "
			 "uploads WHERE file = u.file AND (kept_at IS NULL OR kept_at > u.kept_at) "
			 "LIMIT 1) IS NOT NULL ORDER BY kept_at LIMIT 32",
			 cutoff),
		NULL, digests);
}

void ts_log_expiry(const struct ts_buffer *log)
{
	for (struct ts_text rest = ts_buffer_view(log); rest.size;) {
		struct ts_text line = ts_text_next_line(&rest);
		ts_log("%.*s", TS_TEXT_ARGS(line));
	}
}

void ts_rows_trim_removals(struct ts_session *session)
{
	int64_t excess = ts_query_int(session, "SELECT count(*) FROM removals") - MAX_REMOVALS;
	if (excess > 0)
		ts_execute(session,
			   "DELETE FROM removals WHERE removed_at < (SELECT removed_at FROM "
			   "removals ORDER BY removed_at LIMIT 1 OFFSET ?1)",
			   ts_sql_int(excess));
}
