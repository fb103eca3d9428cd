/* Adds, keeps and removes files: first in the bucket, then in the catalog. */
#include <stdio.h>

#include "common/log.h"
#include "daemon/store/replica/internal.h"

#define BUILD_ID_KEY "build-id:"

/* Renewing data that is younger than this, and than a hundredth of the retention, gains nothing. */
#define RECENT (TS_HOUR / 60)

static struct ts_record new_record(const char *space, const char *type,
				   const struct ts_digest *digest, uint64_t size, bool keep)
{
	struct ts_record record = { .digest = *digest, .owner = "-", .keep = keep, .size = size };
	record.fetched = !keep && strcmp(space, TS_SHARED_SPACE) == 0;
	snprintf(record.space, sizeof(record.space), "%s", space);
	snprintf(record.type, sizeof(record.type), "%s", type);
	return record;
}

static struct ts_error *mirror_keys(struct ts_store *store, const struct ts_record *record,
				    const struct ts_string_set *keys)
{
	if (!keys)
		return NULL;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	for (size_t i = 0; i < ts_string_set_size(keys); i++)
		ts_execute(&session,
			   "INSERT OR IGNORE INTO file_keys SELECT ?, id FROM files "
			   "WHERE digest = ? AND space = ? AND type = ?",
			   ts_sql_text(ts_string_set_get(keys, i).data),
			   ts_sql_text(record->digest.text), ts_sql_text(record->space),
			   ts_sql_text(record->type));
	struct ts_error *err = ts_session_finish(&session);
	ts_mirror_note_change(store);
	return err;
}

static struct ts_error *commit(struct ts_replica *replica, struct ts_publication *publication,
			       struct ts_holdings *holdings)
{
	struct ts_record *record = &publication->record;
	struct ts_standing before = ts_holdings_standing(holdings, record->space, record->type);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	struct ts_error *err;
	if (record->keep && !before.keep &&
	    (err = ts_quota_admit(replica->store, record->space, record->digest.text,
				  record->size)))
		return err;
	record->time = 0;
	if ((err = ts_publish(replica, publication, holdings, &body)))
		return err;
	struct ts_standing after = ts_holdings_standing(holdings, record->space, record->type);
	ts_census_note(replica, record->space, record->type, &before, &after);
	err = ts_mirror_holdings(replica, holdings, record->space, record->type,
				 ts_buffer_view(&body));
	return err ? err : mirror_keys(replica->store, record, publication->keys);
}

/* The label that the space has for the file, or "". */
static struct ts_error *recall_name(struct ts_store *store, const struct ts_record *record,
				    struct ts_object_name *ret)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(
		&session, "SELECT name FROM files WHERE digest = ? AND space = ? AND type = ?",
		ts_sql_text(record->digest.text), ts_sql_text(record->space),
		ts_sql_text(record->type));
	if (ts_next_row(&session, row))
		ts_name_append(ret, "%s", ts_column_text(row, 0));
	return ts_session_finish(&session);
}

static struct ts_error *look_at_family(struct ts_store *store, const char *space,
				       const char *build_id)
{
	struct ts_object_name key = { BUILD_ID_KEY };
	if (!build_id)
		return NULL;
	ts_name_append(&key, "%s", build_id);
	return ts_replica_look_at_key(store, space, key.text);
}

struct ts_error *ts_replica_add(struct ts_store *store, struct ts_spool *spool,
				const struct ts_new_file *file)
{
	struct ts_replica *replica = store->replica;
	struct ts_object_name known_name = { "" };
	struct ts_publication publication = { new_record(file->space, file->type, &spool->digest,
							 spool->size, file->keep),
					      file->name ? file->name : known_name.text,
					      file->facts,
					      file->facts_version,
					      file->keys,
					      spool->fd };
	for (size_t i = 0; file->keys && i < ts_string_set_size(file->keys); i++)
		ts_record_take_owner(&publication.record, ts_string_set_get(file->keys, i).data);
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	struct ts_error *err;
	/* Its rivals for the build-id are seen first, so that its time comes after theirs. A
	 * damaged record is no obstacle: only the newest is ever read, and that will be this one.
	 */
	if ((err = ts_error_unless(
		     look_at_family(store, file->space, ts_json_member(file->facts, "build_id")),
		     TS_ERROR_DAMAGED)) ||
	    (err = ts_holdings_read(replica, spool->digest.text, &holdings)) ||
	    (err = ts_error_unless(
		     ts_mirror_holdings(replica, &holdings, file->space, file->type, TS_TEXT("")),
		     TS_ERROR_DAMAGED)) ||
	    (err = recall_name(store, &publication.record, &known_name)) ||
	    (err = commit(replica, &publication, &holdings)))
		return err;
	ts_log_error(ts_replica_cache_bytes(store, spool));
	return NULL;
}

/* The owners for which the file is only cache, or else the latest one if its data is ageing. */
static struct ts_error *choose_owners(const struct ts_store *store,
				      const struct ts_holdings *holdings, const char *space,
				      const char *type, struct ts_record_vector *chosen)
{
	struct ts_standing standing = ts_holdings_standing(holdings, space, type);
	if (!standing.newest)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "a file has just left the store; upload it again");
	const struct ts_record *previous = NULL;
	bool has_data = false;
	ts_vector_for_each (record, &holdings->records) {
		if (record->spent || !ts_record_is_in(record, space, type))
			continue;
		if (!previous || !ts_records_are_akin(previous, record)) {
			has_data = false;
			if (!ts_record_vector_append(chosen, *record))
				return &ts_enomem;
		}
		chosen->size -= record->keep && !has_data;
		has_data |= record->keep;
		previous = record;
	}
	int64_t age = ts_sql_now() - standing.stored_at,
		retention = store->settings.retention / 1000;
	bool is_ageing = retention && (age > RECENT || age > retention / 100);
	if (!chosen->size && is_ageing && !ts_record_vector_append(chosen, *standing.newest))
		return &ts_enomem;
	return NULL;
}

/* Leaves @p ret empty if the row has gone. */
static struct ts_error *recall_type(struct ts_store *store, const struct ts_file *file,
				    struct ts_object_name *ret)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row =
		ts_query(&session, "SELECT type FROM files WHERE id = ?", ts_sql_int(file->id));
	if (ts_next_row(&session, row))
		ts_name_append(ret, "%s", ts_column_text(row, 0));
	return ts_session_finish(&session);
}

struct ts_error *ts_replica_keep(struct ts_store *store, const char *space,
				 const struct ts_file *file)
{
	if (file->keep && !store->settings.retention)
		return NULL;
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	ts_cleanup(ts_record_vector_deinit) struct ts_record_vector owners = { 0 };
	ts_cleanup(ts_string_set_deinit) struct ts_string_set keys = { 0 };
	ts_cleanup_close int fd = -1;
	struct ts_object_name type = { "" };
	struct ts_error *err;
	if ((err = recall_type(store, file, &type)) ||
	    (err = ts_holdings_read(store->replica, file->digest.text, &holdings)) ||
	    (err = choose_owners(store, &holdings, space, type.text, &owners)) || !owners.size ||
	    (err = ts_mirror_keys(store, file->id, &keys)) ||
	    (!ts_holdings_safe_copy(&holdings) && (err = ts_catalog_open(store, file, &fd))))
		return err;
	for (size_t i = 0; !err && i < owners.size; i++) {
		struct ts_publication publication = { owners.data[i],	   file->name, file->facts,
						      file->facts_version, &keys,      fd };
		publication.record.keep = true;
		err = commit(store->replica, &publication, &holdings);
	}
	return err;
}

struct confirmation {
	struct ts_replica *replica;
	const char *space;
	const struct ts_file_vector *files;
};

static struct ts_error *confirm_file(void *context, size_t number)
{
	const struct confirmation *confirmation = context;
	const struct ts_file *file = confirmation->files->data[number];
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	struct ts_error *err;
	if ((err = ts_holdings_read(confirmation->replica, file->digest.text, &holdings)) ||
	    (err = ts_mirror_holdings(confirmation->replica, &holdings, confirmation->space,
				      TS_FILE_BINARY, TS_TEXT(""))))
		return err;
	const char *space = file->own ? confirmation->space : TS_SHARED_SPACE;
	const struct ts_copy *copy = ts_holdings_safe_copy(&holdings);
	if (ts_holdings_standing(&holdings, space, TS_FILE_BINARY).newest && copy &&
	    copy->bytes->size == file->size)
		return NULL;
	return ts_error_format(TS_ERROR_MISSING, "the file %s has left the store; upload it again",
			       file->digest.text);
}

struct ts_error *ts_replica_confirm(struct ts_store *store, const char *space,
				    const struct ts_file_vector *files)
{
	struct confirmation confirmation = { store->replica, space, files };
	return store->replica ? ts_s3_for_each(files->size, confirm_file, &confirmation) : NULL;
}

struct removal {
	struct ts_replica *replica;
	const char *space, *type;
	const char *owner; /* NULL: the records of all. */
	struct ts_string_set digests;
	atomic_bool found;
};

static void removal_deinit(struct removal *removal)
{
	ts_string_set_deinit(&removal->digests);
}

static struct ts_error *remove_file(void *context, size_t number)
{
	struct removal *removal = context;
	struct ts_replica *replica = removal->replica;
	const char *digest = ts_string_set_get(&removal->digests, number).data;
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	struct ts_error *err = ts_holdings_read(replica, digest, &holdings);
	if (err)
		return err;
	struct ts_standing before = ts_holdings_standing(&holdings, removal->space, removal->type);
	ts_vector_for_each (record, &holdings.records)
		record->spent |= ts_record_is_in(record, removal->space, removal->type) &&
				 (!removal->owner || strcmp(record->owner, removal->owner) == 0);
	if ((err = ts_holdings_delete_spent(replica, &holdings)) ||
	    (err = ts_holdings_read(replica, digest, &holdings)))
		return err;
	struct ts_standing after = ts_holdings_standing(&holdings, removal->space, removal->type);
	if (before.newest) {
		removal->found = true;
		ts_census_note(replica, removal->space, removal->type, &before, &after);
		/* What stays behind is the sweep's. */
		ts_log_error(ts_holdings_collect(replica, &holdings, true));
	}
	return ts_mirror_holdings(replica, &holdings, removal->space, removal->type, TS_TEXT(""));
}

static struct ts_error *choose_by_key(struct removal *removal, const char *prefix, const char *id)
{
	struct ts_store *store = removal->replica->store;
	struct ts_object_name key = { "" };
	ts_name_append(&key, "%s%s", prefix, id);
	struct ts_error *err = ts_replica_look_at_key(store, removal->space, key.text);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	ts_collect_texts(&session,
			 ts_query(&session,
				  "SELECT digest FROM file_keys CROSS JOIN files ON id = file "
				  "WHERE key = ? AND space = ? AND type = ?",
				  ts_sql_text(key.text), ts_sql_text(removal->space),
				  ts_sql_text(removal->type)),
			 &removal->digests);
	return ts_session_finish(&session);
}

static struct ts_error *remove_chosen(struct removal *removal)
{
	return ts_s3_for_each(ts_string_set_size(&removal->digests), remove_file, removal);
}

static struct ts_error *remove_units(const struct removal *binaries, const char *digest)
{
	struct ts_record owned = { 0 };
	snprintf(owned.owner, sizeof(owned.owner), "%s", digest + strlen(TS_DIGEST_PREFIX));
	ts_cleanup(removal_deinit) struct removal units = { binaries->replica, binaries->space,
							    TS_FILE_BINARY, .owner = owned.owner };
	struct ts_error *err = choose_by_key(&units, "units-of:", digest);
	return err ? err : remove_chosen(&units);
}

struct ts_error *ts_replica_remove(struct ts_store *store, const char *space, const char *type,
				   const char *id, bool *found_ret)
{
	ts_cleanup(removal_deinit) struct removal removal = { store->replica, space, .type = type };
	struct ts_error *err = NULL;
	if (!ts_id_is_digest(id))
		err = choose_by_key(&removal, BUILD_ID_KEY, id);
	else if (ts_string_set_add(&removal.digests, ts_text_of(id)) == TS_NOT_FOUND)
		err = &ts_enomem;
	/* The units first, since a second try could not find them without their binary. */
	bool has_units = strcmp(type, TS_FILE_BINARY) == 0;
	for (size_t i = 0; !err && has_units && i < ts_string_set_size(&removal.digests); i++)
		err = remove_units(&removal, ts_string_set_get(&removal.digests, i).data);
	if (!err)
		err = remove_chosen(&removal);
	*found_ret = removal.found;
	return err;
}
