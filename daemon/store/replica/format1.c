/* Takes in a bucket of release 0.1.0, which had its catalog in the names of its objects. Copies and
 * indexes stay where they are. The other objects are entered as retired, so none is deleted before
 * the format says that all has arrived, and until then every step may be repeated. */
#include <inttypes.h>

#include "common/log.h"
#include "daemon/store/replica/format1_names.h"
#include "daemon/store/replica/internal.h"

enum {
	MAX_READ_ATTEMPTS = 3
};

struct import {
	struct ts_replica *replica;
	struct ts_s3_listing listing;
	struct ts_u64_vector starts; /* Of each file's objects in the listing, and their end. */
	atomic_uint_fast64_t rows, unreadable;
};

/* Leaves @p ret NULL if the object is damaged. It was listed, so its absence is a passing fault. */
static struct ts_error *read_body(struct ts_s3 *s3, const struct ts_old_name *record, json_t **ret)
{
	for (int attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
		struct ts_error *err = ts_s3_get_text(s3, record->text, TS_S3_RETRY, &text);
		if (err)
			return err;
		struct ts_digest digest = ts_digest_of(ts_buffer_view(&text));
		if (strncmp(ts_digest_hex(&digest), record->tag, sizeof(record->tag) - 1) == 0)
			return ts_json_parse(ts_buffer_view(&text), NULL, NULL, ret);
	}
	return NULL;
}

/* Repeats the uploads in their order, so that the row gets their times. */
static struct ts_error *enter_uploads(struct import *import, const struct ts_old_name *first,
				      const struct ts_old_name *end, const json_t *body)
{
	int version = (int)json_integer_value(json_object_get(body, "facts_version"));
	ts_cleanup_free struct ts_file_info *info = NULL;
	struct ts_error *err = ts_file_info_of_tree(json_object_get(body, "facts"), version, &info);
	if (err)
		return err;
	struct ts_session session =
		ts_session_begin(import->replica->database, TS_SESSION_WRITE_DURABLY);
	for (const struct ts_old_name *record = first; record < end; record++) {
		int64_t time = (int64_t)record->time;
		struct ts_new_file file = { first->space, first->type, ts_json_member(body, "name"),
					    record->keep, .info = info };
		/* Pointers from before `used_at` are left from a file that was deleted. */
		struct ts_new_row row = { &file, first->digest,	       first->size,    time,
					  time,	 (int64_t)first->time, .kept_at = time };
		ts_rows_insert(&session, &row);
	}
	import->rows++;
	return ts_session_finish(&session);
}

/* Takes the records of one space and type. The newest that can be read gives name and info. */
static struct ts_error *import_records(struct import *import, const struct ts_old_name *first,
				       const struct ts_old_name *end, bool *is_damaged)
{
	bool keep = false;
	for (const struct ts_old_name *record = first; record < end; record++)
		keep |= record->keep;
	/* Release 0.1.0 put there what callers had sent for one job, and never meant to publish.
	 * What it had fetched is fetched again. */
	if (!keep && strcmp(first->space, TS_SHARED_SPACE) == 0)
		return NULL;
	ts_cleanup_json json_t *body = NULL;
	struct ts_error *err = NULL;
	for (const struct ts_old_name *record = end; record > first && !err && !body;)
		err = read_body(import->replica->s3, --record, &body);
	if (body)
		return enter_uploads(import, first, end, body);
	if (keep && !err) {
		ts_log("the record of the %s %s of %s is damaged; upload that file again",
		       first->type, first->digest.text, first->space);
		import->unreadable++;
		*is_damaged = true;
	}
	return err;
}

static int compare_places(const struct ts_old_name *a, const struct ts_old_name *b)
{
	int order = a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->space, b->space);
	return order ? order : strcmp(a->type, b->type);
}

static int compare_names(const void *first, const void *second)
{
	const struct ts_old_name *a = first, *b = second;
	int order = compare_places(a, b);
	return order ? order : (a->time > b->time) - (a->time < b->time);
}

/* A copy with a mark may be damaged, so it serves only if there is no other. */
static const struct ts_old_name *choose_copy(const struct ts_old_name *names, size_t count,
					     uint64_t size)
{
	const struct ts_old_name *chosen = NULL;
	for (const struct ts_old_name *copy = names; copy < names + count; copy++) {
		bool has_mark = false;
		for (const struct ts_old_name *mark = names; mark < names + count; mark++)
			has_mark |= mark->kind == TS_OLD_MARK && strcmp(mark->tag, copy->tag) == 0;
		if (copy->kind == TS_OLD_COPY && copy->size == size && (!chosen || !has_mark))
			chosen = copy;
	}
	return chosen;
}

/* A file whose only records are damaged keeps its objects, so that its bytes can be saved. */
static struct ts_error *enter_objects(struct import *import, const struct ts_old_name *names,
				      size_t count, bool is_damaged)
{
	struct ts_session session =
		ts_session_begin(import->replica->database, TS_SESSION_WRITE_DURABLY);
	struct ts_sql_value digest = ts_sql_text(names->digest.text);
	struct ts_query *row =
		ts_query(&session, "SELECT size FROM files WHERE digest = ?1", digest);
	bool has_row = ts_next_row(&session, row);
	const struct ts_old_name *copy =
		has_row ? choose_copy(names, count, ts_column_int(row, 0)) : NULL;
	for (const struct ts_old_name *name = names; name < names + count; name++) {
		bool is_live = name == copy || (has_row && name->kind == TS_OLD_INDEX);
		if (name->kind != TS_OLD_FOREIGN && (has_row || !is_damaged))
			ts_execute(&session,
				   "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO "
				   "NOTHING",
				   ts_sql_text(name->text), digest, ts_sql_text(name->key),
				   ts_sql_int((int64_t)name->size),
				   ts_sql_text(is_live ? "live" : "retired"));
	}
	if (has_row && !copy)
		ts_objects_note_if_lost(&session, names->digest.text);
	return ts_session_finish(&session);
}

static struct ts_error *import_file(void *context, __attribute__((unused)) size_t thread,
				    size_t number)
{
	struct import *import = context;
	const struct ts_s3_object *objects =
		import->listing.objects.data + import->starts.data[number];
	size_t count = import->starts.data[number + 1] - import->starts.data[number];
	ts_cleanup_free struct ts_old_name *names = calloc(count, sizeof(*names));
	if (!names)
		return &ts_enomem;
	for (size_t i = 0; i < count; i++) {
		names[i] = ts_old_name_parse(objects[i].name);
		if (names[i].kind != TS_OLD_RECORD)
			names[i].size = objects[i].size;
	}
	qsort(names, count, sizeof(*names), compare_names);
	bool is_damaged = false;
	struct ts_error *err = NULL;
	for (size_t start = 0, end = 0; start < count && !err; start = end) {
		while (end < count && !compare_places(&names[start], &names[end]))
			end++;
		if (names[start].kind == TS_OLD_RECORD)
			err = import_records(import, &names[start], &names[end], &is_damaged);
	}
	return err ? err : enter_objects(import, names, count, is_damaged);
}

/* Takes the files whose objects have all been listed. */
static struct ts_error *import_files(struct import *import)
{
	const struct ts_s3_object_vector *listed = &import->listing.objects;
	import->starts.size = 0;
	for (size_t i = 0; i < listed->size + import->listing.complete; i++)
		if ((!i || i == listed->size ||
		     strncmp(listed->data[i].name, listed->data[i - 1].name,
			     strcspn(listed->data[i].name, ".") + 1) != 0) &&
		    !ts_u64_vector_append(&import->starts, i))
			return &ts_enomem;
	if (!import->starts.size)
		return NULL;
	struct ts_error *err =
		ts_run_tasks(TS_S3_THREADS, import->starts.size - 1, import_file, import);
	ts_s3_listing_drop(&import->listing, *ts_vector_last(&import->starts));
	if (!err)
		ts_log("%" PRIuFAST64 " files are in the database", (uint_fast64_t)import->rows);
	return err;
}

/* Pointers give files their keys. Entries only repeat records. */
static struct ts_error *import_pointers(struct import *import)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set names = { 0 };
	struct ts_session session =
		ts_session_begin(import->replica->database, TS_SESSION_WRITE_DURABLY);
	ts_vector_for_each (object, &import->listing.objects) {
		struct ts_old_name name = ts_old_name_parse(object->name);
		if (name.kind == TS_OLD_POINTER)
			ts_execute(
				&session,
				"INSERT INTO file_keys SELECT ?1, id FROM files WHERE digest = ?2 "
				"AND space = ?3 AND type = 'binary' AND used_at <= ?4 "
				"ON CONFLICT DO NOTHING",
				ts_sql_text(name.key), ts_sql_text(name.digest.text),
				ts_sql_text(name.space), ts_sql_int((int64_t)name.time));
		else if (name.kind != TS_OLD_ENTRY)
			continue;
		if (ts_string_set_add(&names, ts_text_of(object->name)) == TS_NOT_FOUND)
			ts_session_fail(&session, &ts_enomem);
	}
	ts_execute_for_all(
		&session,
		"INSERT INTO objects SELECT column1, '', '', ?1, 'retired' FROM " TS_SQL_BATCH
		" ON CONFLICT DO NOTHING",
		ts_sql_int(0), &names);
	ts_s3_listing_drop(&import->listing, import->listing.objects.size);
	return ts_session_finish(&session);
}

static struct ts_error *import_folder(struct import *import, const char *folder,
				      struct ts_error *(*take_page)(struct import *import))
{
	import->listing = (struct ts_s3_listing){ .prefix = folder };
	struct ts_error *err = NULL;
	while (!err && !import->listing.complete &&
	       !(err = ts_s3_list_page(import->replica->s3, &import->listing)))
		err = take_page(import);
	ts_s3_listing_deinit(&import->listing);
	ts_u64_vector_deinit(&import->starts);
	return err;
}

/* Its rows would name objects of another bucket. */
static struct ts_error *require_empty_database(const struct ts_replica *replica)
{
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	if (ts_query_int(&session, "SELECT 1 FROM objects LIMIT 1"))
		ts_session_fail(&session, ts_error_format(TS_ERROR_BAD_OPTION,
							  "the database has the files of another "
							  "bucket; give %s an empty one",
							  replica->settings->object_store));
	return ts_session_finish(&session);
}

struct ts_error *ts_format1_migrate(struct ts_replica *replica)
{
	struct import import = { .replica = replica };
	struct ts_error *err;
	/* A replica of 0.1.0 that still runs reads the format each second, and then stops. */
	if (replica->bucket_id != replica->database_id &&
	    ((err = require_empty_database(replica)) ||
	     (err = ts_format_write(replica, TS_FORMAT_1_TO_2))))
		return err;
	if ((err = import_folder(&import, TS_FILES_FOLDER, import_files)) ||
	    (err = import_folder(&import, "keys/", import_pointers)) ||
	    (err = import_folder(&import, "spaces/", import_pointers)) ||
	    (err = ts_s3_abort_uploads(replica->s3, TS_FILES_FOLDER)) ||
	    (err = ts_format_write(replica, TS_FORMAT_2)))
		return ts_error_prefix(err,
				       "the migration is incomplete, and goes on when run again");
	ts_log("migrated %" PRIuFAST64 " files; replicas may start now",
	       (uint_fast64_t)import.rows);
	if (!import.unreadable)
		return NULL;
	return ts_error_format(
		TS_ERROR_DAMAGED,
		"files whose records are damaged, and that are left out: %" PRIuFAST64
		"; upload them again",
		(uint_fast64_t)import.unreadable);
}
