/* Brings the catalog up to date for a read, by a digest or by a key. */
#include "common/clock.h"
#include "daemon/store/replica/internal.h"

#define UNIT_KEY "dwo:"

enum {
	/* Of more files under one key, which are split units, the known ones are checked seldom. */
	FEW_FILES = 16,
	SELDOM_DELAYS = 60,
	MAX_SHARD_DIGITS = 3
};

static _Thread_local struct ts_viewpoint *entered;

void ts_viewpoint_enter(struct ts_viewpoint *viewpoint)
{
	viewpoint->oldest_look = ts_now();
	entered = viewpoint;
}

void ts_viewpoint_leave(struct ts_viewpoint *viewpoint)
{
	ts_string_set_deinit(&viewpoint->listed_units);
	ts_string_set_deinit(&viewpoint->crowded_units);
	entered = NULL;
}

struct look {
	struct ts_replica *replica;
	const char *space, *kind, *name;
	int64_t since;
	enum ts_s3_patience patience;

	struct ts_s3_listing pointers;
	struct ts_string_set digests; /* Of the files that must be looked at too. */
};

static struct ts_error *look_at_file(struct look *look)
{
	return ts_mirror_file(look->replica, look->space, look->kind, look->name, look->patience);
}

static bool read_pointer(const struct look *look, size_t number, struct ts_record *record)
{
	struct ts_object_name key;
	if (!ts_pointer_parse(look->pointers.objects.data[number].name, &key, record))
		return false;
	memcpy(record->type, TS_FILE_BINARY, sizeof(TS_FILE_BINARY));
	return strcmp(record->space, look->space) == 0 ||
	       strcmp(record->space, TS_SHARED_SPACE) == 0;
}

/* A pointer outlives its file, and is written before it, so only the records can tell. */
static struct ts_error *choose_files(struct look *look)
{
	struct ts_replica *replica = look->replica;
	int64_t seldom = ts_now() - SELDOM_DELAYS * ts_replica_delay(replica->store);
	for (size_t i = 0, count = 0; i < look->pointers.objects.size; i++) {
		struct ts_record record;
		if (!read_pointer(look, i, &record))
			continue;
		int64_t looked_at =
			ts_looks_recall(replica, look->space, record.type, record.digest.text);
		if ((looked_at && looked_at >= look->since) ||
		    (++count > FEW_FILES && looked_at && looked_at > seldom &&
		     ts_mirror_knows(replica, &record)))
			continue;
		if (ts_string_set_add(&look->digests, ts_text_of(record.digest.text)) ==
		    TS_NOT_FOUND)
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *mirror_chosen(void *context, size_t number)
{
	const struct look *look = context;
	return ts_mirror_file(look->replica, look->space, TS_FILE_BINARY,
			      ts_string_set_get(&look->digests, number).data, look->patience);
}

/* @p valid gathers the rows that have the key. */
static bool add_keys(struct ts_session *session, const struct look *look, struct ts_pair_set *valid)
{
	bool changed = false;
	for (size_t i = 0; i < look->pointers.objects.size; i++) {
		struct ts_record record;
		if (!read_pointer(look, i, &record))
			continue;
		int64_t file = ts_query_int(session,
					    "SELECT id FROM files WHERE digest = ? AND space = ? "
					    "AND type = 'binary' AND born <= ?",
					    ts_sql_text(record.digest.text),
					    ts_sql_text(record.space), ts_sql_int(record.time));
		if (!file)
			continue;
		if (ts_pair_set_add(valid, 0, file) == TS_NOT_FOUND)
			ts_session_fail(session, &ts_enomem);
		ts_execute(session, "INSERT OR IGNORE INTO file_keys VALUES (?, ?)",
			   ts_sql_text(look->name), ts_sql_int(file));
		changed |= ts_query_int(session, "SELECT changes()");
	}
	return changed;
}

/* A row that changed after @p listed_at may have its key from an upload that the listing missed. */
static bool remove_other_keys(struct ts_session *session, const struct look *look,
			      const struct ts_pair_set *valid, int64_t listed_at)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector others = { 0 };
	sqlite3_stmt *row =
		ts_query(session,
			 "SELECT id FROM file_keys CROSS JOIN files ON id = file "
			 "WHERE key = ? AND space IN (?, 'shared') AND looked_at < ?",
			 ts_sql_text(look->name), ts_sql_text(look->space), ts_sql_int(listed_at));
	while (ts_next_row(session, row)) {
		int64_t file = sqlite3_column_int64(row, 0);
		if (ts_pair_set_find(valid, 0, file) == TS_NOT_FOUND &&
		    !ts_u64_vector_append(&others, file))
			ts_session_fail(session, &ts_enomem);
	}
	ts_vector_for_each (file, &others)
		ts_execute(session, "DELETE FROM file_keys WHERE key = ? AND file = ?",
			   ts_sql_text(look->name), ts_sql_int((int64_t)*file));
	return others.size;
}

static bool is_in(const struct ts_string_set *set, struct ts_text text)
{
	return ts_string_set_find(set, text) != TS_NOT_FOUND;
}

static struct ts_error *list_shard(const struct look *look, struct ts_text shard)
{
	struct ts_object_name key = { "" };
	ts_name_append(&key, "%.*s", TS_TEXT_ARGS(shard));
	struct ts_object_name prefix = ts_pointers_prefix(key.text, true);
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing page = { .prefix = prefix.text,
								       .patience = look->patience };
	struct ts_error *err = ts_s3_list_page(look->replica->s3, &page);
	if (err)
		return err;
	struct ts_string_set *set =
		page.complete ? &entered->listed_units : &entered->crowded_units;
	struct ts_record record;
	bool added = ts_string_set_add(set, shard) != TS_NOT_FOUND;
	ts_vector_for_each (object, &page.objects)
		if (added && page.complete && ts_pointer_parse(object->name, &key, &record))
			added = ts_string_set_add(set, ts_text_of(key.text)) != TS_NOT_FOUND;
	return added ? NULL : &ts_enomem;
}

/* A program may lack thousands of split units, and one page of pointers rules out many. */
static struct ts_error *rule_out_unit(const struct look *look, bool *absent_ret)
{
	struct ts_text key = ts_text_of(look->name);
	*absent_ret = false;
	if (!entered || !ts_text_starts_with(key, TS_TEXT(UNIT_KEY)) ||
	    key.size <= strlen(UNIT_KEY) + MAX_SHARD_DIGITS)
		return NULL;
	for (size_t digits = 0; digits <= MAX_SHARD_DIGITS; digits++) {
		struct ts_text shard = { key.data, strlen(UNIT_KEY) + digits };
		struct ts_error *err;
		if (!is_in(&entered->crowded_units, shard) &&
		    !is_in(&entered->listed_units, shard) && (err = list_shard(look, shard)))
			return err;
		if (is_in(&entered->listed_units, shard)) {
			*absent_ret = !is_in(&entered->listed_units, key);
			break;
		}
	}
	return NULL;
}

static struct ts_error *look_at_key(struct look *look)
{
	struct ts_replica *replica = look->replica;
	int64_t began_at = ts_now(), listed_at = ts_sql_now();
	struct ts_object_name prefix = ts_pointers_prefix(look->name, false);
	look->pointers =
		(struct ts_s3_listing){ .prefix = prefix.text, .patience = look->patience };
	bool absent;
	struct ts_error *err;
	if (!(err = ts_replica_check_format(replica)) && !(err = rule_out_unit(look, &absent)) &&
	    !absent)
		err = ts_s3_list_all(replica->s3, &look->pointers);
	look->pointers.prefix = NULL;
	if (err || (err = choose_files(look)) ||
	    (err = ts_s3_for_each(ts_string_set_size(&look->digests), mirror_chosen, look)))
		return err;
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set valid = { 0 };
	struct ts_session session = ts_session_begin(replica->store->catalog, TS_SESSION_WRITE);
	bool changed = add_keys(&session, look, &valid);
	changed |= remove_other_keys(&session, look, &valid, listed_at);
	if ((err = ts_session_finish(&session)))
		return err;
	if (changed)
		ts_mirror_note_change(replica->store);
	ts_looks_note(replica, look->space, look->kind, look->name,
		      absent ? look->since : began_at);
	return NULL;
}

static struct ts_error *govern(struct look look, struct ts_error *(*perform)(struct look *))
{
	if (!look.replica)
		return NULL;
	look.since = entered ? entered->since : ts_now();
	look.patience = entered ? entered->patience : TS_S3_PATIENT;
	int64_t looked_at = ts_looks_recall(look.replica, look.space, look.kind, look.name);
	struct ts_error *err = NULL;
	if ((!looked_at || looked_at < look.since) &&
	    !(entered && (entered->offline || entered->failure)) && !(err = perform(&look)))
		looked_at = look.since;
	ts_s3_listing_deinit(&look.pointers);
	ts_string_set_deinit(&look.digests);
	if (!entered)
		return err;
	if (looked_at < entered->oldest_look)
		entered->oldest_look = looked_at;
	if (err)
		entered->failure = err;
	return NULL;
}

struct ts_error *ts_replica_look_at_file(struct ts_store *store, const char *space,
					 const char *type, const char *digest)
{
	if (!ts_id_is_digest(digest) || strlen(digest) + 1 != sizeof(struct ts_digest))
		return NULL;
	return govern((struct look){ store->replica, space, type, .name = digest }, look_at_file);
}

struct ts_error *ts_replica_look_at_key(struct ts_store *store, const char *space, const char *key)
{
	return govern((struct look){ store->replica, space, "key", .name = key }, look_at_key);
}

struct ts_error *ts_replica_find_by_key(struct ts_store *store, const char *space, const char *key,
					struct ts_file_vector *files)
{
	if (store->replica) {
		struct ts_viewpoint lately = { .since = ts_now() - ts_replica_delay(store),
					       .patience = TS_S3_UNLESS_DOWN };
		ts_viewpoint_enter(&lately);
		struct ts_error *err = ts_catalog_find_by_key(store, space, key, files);
		ts_viewpoint_leave(&lately);
		ts_error_destroy(lately.failure);
		if (err || files->size)
			return err;
	}
	return ts_catalog_find_by_key(store, space, key, files);
}
