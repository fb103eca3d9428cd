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

TS_DEFINE_VECTOR(old_record_vector, struct ts_record)

struct import {
	struct ts_replica *replica;
	struct ts_s3_listing listing;
	struct ts_u64_vector starts; /* Of each file's objects in the listing, and their end. */
	atomic_uint_fast64_t rows, unreadable;
};

/* What the records of one space and type add up to. */
struct old_file {
	const struct ts_record *records;
	size_t count;
	json_t *body;
	struct ts_file_info *info;
	struct ts_new_file file;
	struct ts_new_row row;
};
TS_DEFINE_VECTOR(old_file_vector, struct old_file)

static void old_files_deinit(struct old_file_vector *files)
{
	ts_vector_for_each (file, files) {
		json_decref(file->body);
		free(file->info);
	}
	old_file_vector_deinit(files);
}

/* Leaves @p ret NULL if the object is gone or damaged. */
static struct ts_error *read_body(struct ts_s3 *s3, const struct ts_record *record, json_t **ret)
{
	for (int attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
		struct ts_error *err = ts_s3_get_text(s3, record->name, TS_S3_RETRY, &text);
		if ((err = ts_error_unless(err, TS_ERROR_NOT_FOUND)))
			return err;
		struct ts_digest digest = ts_digest_of(ts_buffer_view(&text));
		if (strncmp(ts_digest_hex(&digest), record->checksum,
			    sizeof(record->checksum) - 1) == 0)
			return ts_json_parse(ts_buffer_view(&text), NULL, NULL, ret);
	}
	return NULL;
}

/* The newest record that can be read gives the name and the info. */
static struct ts_error *read_newest(struct ts_s3 *s3, struct old_file *old)
{
	struct ts_error *err = NULL;
	for (size_t i = old->count; i-- > 0 && !err && !old->body;)
		err = read_body(s3, &old->records[i], &old->body);
	return err;
}

static struct ts_error *add_up(struct old_file *old)
{
	const struct ts_record *first = old->records;
	int version = (int)json_integer_value(json_object_get(old->body, "facts_version"));
	ts_cleanup(ts_buffer_deinit) struct ts_buffer json = { 0 };
	struct ts_error *err =
		ts_json_dump(json_object_get(old->body, "facts"), JSON_COMPACT, &json)
			? ts_file_info_parse(ts_buffer_view(&json), version, &old->info)
			: &ts_enomem;
	old->file = (struct ts_new_file){ .space = first->space,
					  .type = first->type,
					  .name = ts_json_member(old->body, "name"),
					  .keep = old->file.keep,
					  .info = old->info };
	/* Pointers from before the first record are left from a file that was deleted. */
	old->row = (struct ts_new_row){ &old->file, first->digest, first->size,
					.used_at = first->time };
	for (const struct ts_record *record = first; record < first + old->count; record++) {
		if (record->keep != old->file.keep)
			continue;
		if (!old->row.since)
			old->row.since = record->time;
		old->row.stored_at = old->row.kept_at = record->time;
	}
	return err;
}

static int compare_places(const struct ts_record *a, const struct ts_record *b)
{
	int order = strcmp(a->space, b->space);
	return order ? order : strcmp(a->type, b->type);
}

static int compare_records(const void *first, const void *second)
{
	const struct ts_record *a = first, *b = second;
	int order = compare_places(a, b);
	return order ? order : (a->time > b->time) - (a->time < b->time);
}

/* @p is_whole_ret is false if a space's records are all damaged. */
static struct ts_error *read_files(struct import *import, const struct old_record_vector *records,
				   struct old_file_vector *files, bool *is_whole_ret)
{
	*is_whole_ret = true;
	for (size_t start = 0, end = 0; start < records->size; start = end) {
		struct old_file old = { .records = &records->data[start] };
		for (; end < records->size && !compare_places(old.records, &records->data[end]);
		     end++)
			old.file.keep |= records->data[end].keep;
		old.count = end - start;
		/* Release 0.1.0 put there what callers had sent for one job, and never meant to
		 * publish. What it had fetched is fetched again. */
		if (!old.file.keep && strcmp(old.records->space, TS_SHARED_SPACE) == 0)
			continue;
		struct ts_error *err = old_file_vector_reserve(files, 1)
					       ? read_newest(import->replica->s3, &old)
					       : &ts_enomem;
		if (err)
			return err;
		if (old.body) {
			files->data[files->size++] = old;
		} else if (old.file.keep) {
			ts_log("the record of the %s %s of %s is damaged; upload that file again",
			       old.records->type, old.records->digest.text, old.records->space);
			import->unreadable++;
			*is_whole_ret = false;
		}
	}
	return NULL;
}

static void enter_object(struct ts_session *session, const struct ts_s3_object *object,
			 const char *digest, const char *index_key, bool is_live)
{
	ts_execute(session,
		   "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING",
		   ts_sql_text(object->name), ts_sql_text(digest), ts_sql_text(index_key),
		   ts_sql_int((int64_t)object->size), ts_sql_text(is_live ? "live" : "retired"));
}

/* A copy with a mark may be damaged, so it serves only if there is no other. */
static const struct ts_s3_object *choose_copy(const struct ts_s3_object *objects, size_t count,
					      uint64_t size)
{
	const struct ts_s3_object *chosen = NULL;
	for (const struct ts_s3_object *copy = objects; copy < objects + count; copy++) {
		if (!ts_is_copy_name(copy->name) || copy->size != size)
			continue;
		bool has_mark = false;
		for (const struct ts_s3_object *mark = objects; mark < objects + count; mark++)
			has_mark |= ts_is_mark_name(mark->name) &&
				    strcmp(strrchr(mark->name, '.'), strrchr(copy->name, '.')) == 0;
		if (!chosen || !has_mark)
			chosen = copy;
	}
	return chosen;
}

static struct ts_error *import_file(void *context, __attribute__((unused)) size_t thread,
				    size_t number)
{
	struct import *import = context;
	const struct ts_s3_object *objects =
		import->listing.objects.data + import->starts.data[number];
	size_t count = import->starts.data[number + 1] - import->starts.data[number];
	ts_cleanup(old_record_vector_deinit) struct old_record_vector records = { 0 };
	ts_cleanup(old_files_deinit) struct old_file_vector files = { 0 };
	struct ts_record record;
	for (size_t i = 0; i < count; i++)
		if (ts_record_parse(objects[i].name, &record) &&
		    !old_record_vector_append(&records, record))
			return &ts_enomem;
	if (records.size)
		qsort(records.data, records.size, sizeof(record), compare_records);
	bool is_whole;
	struct ts_error *err = read_files(import, &records, &files, &is_whole);
	if (err || (!is_whole && !files.size))
		return err;

	struct ts_session session =
		ts_session_begin(import->replica->database, TS_SESSION_WRITE_DURABLY);
	ts_vector_for_each (old, &files) {
		ts_session_fail(&session, add_up(old));
		if (!session.error)
			ts_rows_insert(&session, &old->row);
	}
	const char *digest = files.size ? records.data[0].digest.text : "";
	const struct ts_s3_object *copy =
		files.size ? choose_copy(objects, count, records.data[0].size) : NULL;
	for (const struct ts_s3_object *object = objects; object < objects + count; object++) {
		struct ts_digest key;
		if (ts_index_parse(object->name, &key))
			enter_object(&session, object, digest, key.text, files.size);
		else if (ts_is_copy_name(object->name) || ts_is_mark_name(object->name) ||
			 ts_record_parse(object->name, &record))
			enter_object(&session, object, digest, "", object == copy);
	}
	if (files.size && !copy)
		ts_objects_note_if_lost(&session, digest);
	import->rows += files.size;
	return ts_session_finish(&session);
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
		struct ts_record record;
		struct ts_pointer_key key;
		if (ts_pointer_parse(object->name, &key, &record))
			ts_execute(&session,
				   "INSERT INTO file_keys SELECT ?1, id FROM files WHERE digest = "
				   "?2 AND "
				   "space = ?3 AND type = 'binary' AND used_at <= ?4 "
				   "ON CONFLICT DO NOTHING",
				   ts_sql_text(key.text), ts_sql_text(record.digest.text),
				   ts_sql_text(record.space), ts_sql_int(record.time));
		else if (!ts_is_entry_name(object->name))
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
	if (replica->format == TS_FORMAT_1 && ((err = require_empty_database(replica)) ||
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
