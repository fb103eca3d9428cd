/* Compares the database with the bucket, while replicas may be changing both. */
#include <inttypes.h>

#include "common/percent.h"
#include "daemon/store/replica/internal.h"

struct bucket_check {
	struct ts_replica *replica;
	FILE *out;
	struct ts_s3_listing listing; /* An object's size becomes NAMED once a row has it. */
	uint64_t files, faults, strays;
};

#define NAMED UINT64_MAX

static void check_deinit(struct bucket_check *check)
{
	ts_s3_listing_deinit(&check->listing);
	ts_replica_destroy(check->replica);
}

static int compare_names(const void *first, const void *second)
{
	const struct ts_s3_object *a = first, *b = second;
	return strcmp(a->name, b->name);
}

static void report_loss(struct bucket_check *check, struct ts_session *session, const char *digest,
			const char *object)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer labels = { 0 };
	ts_rows_describe(session, digest, &labels);
	fprintf(check->out,
		"%.*s: the bucket lacks %s; put back %s, upload it again, or delete it\n",
		TS_TEXT_ARGS(ts_buffer_view(&labels)), digest, *object ? object : "its object");
	check->faults++;
}

/* The object may have come, or its row gone, since the listing. */
static void check_copy(struct bucket_check *check, struct ts_session *session,
		       const struct ts_s3_object *copy, const char *digest)
{
	bool is_there = false;
	ts_session_fail(session, ts_s3_has(check->replica->s3, copy->name, copy->size, &is_there));
	if (!is_there && ts_query_int(session,
				      "SELECT 1 FROM objects, files WHERE objects.name = ?1 AND "
				      "state = 'live' AND files.digest = ?2 AND keep LIMIT 1",
				      ts_sql_text(copy->name), ts_sql_text(digest)))
		report_loss(check, session, digest, copy->name);
}

static void check_objects(struct bucket_check *check, struct ts_session *session)
{
	struct ts_s3_object_vector *listed = &check->listing.objects;
	if (listed->size)
		qsort(listed->data, listed->size, sizeof(*listed->data), compare_names);
	struct ts_object_name after = { "" };
	for (bool has_more = true; has_more;) {
		struct ts_query *row =
			ts_query(session,
				 "SELECT name, digest, size, index_key = '' AND state = 'live' "
				 "FROM objects WHERE name > ?1 ORDER BY name LIMIT 10000",
				 ts_sql_text(after.text));
		for (has_more = false; ts_next_row(session, row); has_more = true) {
			snprintf(after.text, sizeof(after.text), "%s", ts_column_text(row, 0));
			struct ts_s3_object wanted = { after.text, ts_column_int(row, 2) };
			struct ts_s3_object *found =
				listed->size ? bsearch(&wanted, listed->data, listed->size,
						       sizeof(wanted), compare_names)
					     : NULL;
			check->files += ts_column_int(row, 3);
			if (ts_column_int(row, 3) && (!found || found->size != wanted.size))
				check_copy(check, session, &wanted, ts_column_text(row, 1));
			if (found)
				found->size = NAMED;
		}
	}
}

static void check_files(struct bucket_check *check, struct ts_session *session)
{
	struct ts_query *row = ts_query(
		session, "SELECT digest, max(objects.name) FROM files LEFT JOIN (SELECT * FROM "
			 "objects WHERE index_key = '' "
			 "AND state IN ('live', 'lost')) AS objects USING (digest) WHERE keep "
			 "GROUP BY digest HAVING bool_and(state IS DISTINCT FROM 'live')");
	while (ts_next_row(session, row))
		report_loss(check, session, ts_column_text(row, 0), ts_column_text(row, 1));
	if (ts_rows_add_up(session))
		return;
	fputs("the sizes of a space's files do not add up; restore the database\n", check->out);
	check->faults++;
}

/* A row is there before its object and after it, so one that is still there without is a stray. */
static struct ts_error *report_strays(struct bucket_check *check)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; !err && i < check->listing.objects.size; i++) {
		const struct ts_s3_object *object = &check->listing.objects.data[i];
		bool is_stray = object->size != NAMED;
		if (is_stray)
			err = ts_s3_has(check->replica->s3, object->name, object->size, &is_stray);
		if (is_stray && !err) {
			ts_cleanup(ts_buffer_deinit) struct ts_buffer shown = { 0 };
			ts_percent_encode(&shown, object->name, TS_SAFE_IN_HEADER);
			fprintf(check->out, "no row names %.*s\n",
				TS_TEXT_ARGS(ts_buffer_view(&shown)));
			check->strays++;
		}
	}
	return err;
}

struct ts_error *ts_store_check_remotes(const struct ts_store_settings *settings, FILE *out)
{
	ts_cleanup(check_deinit) struct bucket_check check = { .out = out,
							       .listing.prefix = TS_FILES_FOLDER };
	bool refused;
	struct ts_error *err;
	if ((err = ts_replica_create(settings, &check.replica)) ||
	    (err = ts_replica_connect(check.replica, false, &refused)) ||
	    (err = ts_format_read(check.replica, TS_S3_RETRY)) ||
	    (err = ts_format_check(check.replica)))
		return err;
	while (!check.listing.complete)
		if ((err = ts_s3_list_page(check.replica->s3, &check.listing)))
			return err;
	struct ts_session session = ts_session_begin(check.replica->database, TS_SESSION_READ);
	check_objects(&check, &session);
	check_files(&check, &session);
	if ((err = ts_session_finish(&session)) || (err = report_strays(&check)))
		return err;
	if (check.faults)
		return ts_error_format(TS_ERROR_DAMAGED, "%s is not sound; faults: %" PRIu64,
				       settings->object_store, check.faults);
	fprintf(out, "%s is sound; files: %" PRIu64 ", objects that no row names: %" PRIu64 "\n",
		settings->object_store, check.files, check.strays);
	return NULL;
}
