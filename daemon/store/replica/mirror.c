/* Keeps the catalog's row of a file in step with the bucket's records. */
#include "daemon/store/replica/internal.h"

/* A row's time of looking only serves to prune it, so it is not written at every look. */
#define LOOK_PRECISION TS_HOUR
#define ROW_LIFETIME (7 * TS_DAY)

enum {
	SLOTS_TO_TRY = 8
};

static uint64_t subject_of(const char *space, const char *kind, const char *name)
{
	struct ts_object_name subject = { "" };
	ts_name_append(&subject, "%s %s %s", space, kind, name);
	return ts_hash_bytes(subject.text, strlen(subject.text));
}

/* The subject's own slot, or else the oldest of the few that it may have. */
static struct ts_look *slot_of(struct ts_replica *replica, uint64_t subject)
{
	struct ts_look *oldest = &replica->looks[subject % TS_LOOK_SLOTS];
	for (size_t i = 0; i < SLOTS_TO_TRY; i++) {
		struct ts_look *look = &replica->looks[(subject + i) % TS_LOOK_SLOTS];
		if (look->subject == subject)
			return look;
		if (look->began_at < oldest->began_at)
			oldest = look;
	}
	return oldest;
}

int64_t ts_looks_recall(struct ts_replica *replica, const char *space, const char *kind,
			const char *name)
{
	uint64_t subject = subject_of(space, kind, name);
	TS_HOLD(&replica->looks_lock);
	const struct ts_look *look = slot_of(replica, subject);
	return look->subject == subject ? look->began_at : 0;
}

void ts_looks_note(struct ts_replica *replica, const char *space, const char *kind,
		   const char *name, int64_t began_at)
{
	uint64_t subject = subject_of(space, kind, name);
	TS_HOLD(&replica->looks_lock);
	struct ts_look *look = slot_of(replica, subject);
	if (look->subject != subject || look->began_at < began_at)
		*look = (struct ts_look){ subject, began_at };
}

void ts_mirror_note_change(struct ts_store *store)
{
	store->binaries_version++;
	ts_housekeeper_note_write(store->housekeeper);
}

/* The row of one space, and what it should become. */
struct reflection {
	struct ts_replica *replica;
	const struct ts_holdings *holdings;
	const char *space, *type;
	struct ts_standing standing;
};

enum likeness {
	ABSENT,
	OTHER,
	DUE, /* The same, but its time of looking is old. */
	SAME
};

static struct ts_error *compare(const struct reflection *reflection, enum likeness *ret)
{
	const struct ts_standing *standing = &reflection->standing;
	struct ts_session session =
		ts_session_begin(reflection->replica->store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(
		&session,
		"SELECT record = ? AND keep = ? AND born = ? AND since = ? AND stored_at = ?, "
		"looked_at > ? FROM files WHERE digest = ? AND space = ? AND type = ?",
		ts_sql_text(standing->newest ? standing->newest->checksum : NULL),
		ts_sql_int(standing->keep), ts_sql_int(standing->born), ts_sql_int(standing->since),
		ts_sql_int(standing->stored_at), ts_sql_int(ts_sql_now() - LOOK_PRECISION),
		ts_sql_text(reflection->holdings->digest.text), ts_sql_text(reflection->space),
		ts_sql_text(reflection->type));
	if (!ts_next_row(&session, row))
		*ret = ABSENT;
	else if (!sqlite3_column_int(row, 0))
		*ret = OTHER;
	else
		*ret = sqlite3_column_int(row, 1) ? SAME : DUE;
	return ts_session_finish(&session);
}

static bool is_body_of(const struct ts_record *record, struct ts_text text)
{
	struct ts_digest digest = ts_digest_of(text);
	return ts_checksum_matches(record->checksum, &digest);
}

/* The error is TS_ERROR_NOT_FOUND or TS_ERROR_DAMAGED if another try may do better. */
static struct ts_error *read_body(const struct reflection *reflection, struct ts_text text,
				  json_t **ret)
{
	const struct ts_record *record = reflection->standing.newest;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	if (!is_body_of(record, text)) {
		struct ts_error *err =
			ts_s3_get_text(reflection->replica->s3, ts_record_name(record).text,
				       reflection->holdings->patience, &body);
		if (err)
			return err;
		text = ts_buffer_view(&body);
	}
	*ret = is_body_of(record, text) ? json_loadb(text.data, text.size, 0, NULL) : NULL;
	if (ts_json_member(*ret, "name") && json_is_object(json_object_get(*ret, "facts")))
		return NULL;
	return ts_error_format(
		TS_ERROR_DAMAGED, "its record fails its checksum; upload that file again as %s",
		strcmp(record->space, TS_SHARED_SPACE) == 0 ? "a publisher" : "the same caller");
}

static void write_row(struct ts_session *session, const struct reflection *reflection,
		      const json_t *body)
{
	const struct ts_standing *standing = &reflection->standing;
	const json_t *facts = json_object_get(body, "facts");
	ts_cleanup_free char *facts_text = json_dumps(facts, JSON_COMPACT);
	if (!facts_text)
		ts_session_fail(session, &ts_enomem);
	ts_execute(session,
		   "INSERT INTO files (digest, space, type, name, size, keep, build_id, facts, "
		   "facts_version, born, since, stored_at, kept_at, record, used_at, looked_at) "
		   "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?12, ?13, ?14, ?14) "
		   "ON CONFLICT (digest, space, type) DO UPDATE SET "
		   "name = ?4, keep = ?6, build_id = ?7, facts = ?8, "
		   "facts_version = ?9, born = ?10, since = ?11, stored_at = ?12, kept_at = ?12, "
		   "record = ?13, looked_at = ?14",
		   ts_sql_text(reflection->holdings->digest.text), ts_sql_text(reflection->space),
		   ts_sql_text(reflection->type), ts_sql_text(ts_json_member(body, "name")),
		   ts_sql_int((int64_t)standing->size), ts_sql_int(standing->keep),
		   ts_sql_text(ts_json_member(facts, "build_id")), ts_sql_text(facts_text),
		   ts_sql_int(json_integer_value(json_object_get(body, "facts_version"))),
		   ts_sql_int(standing->born), ts_sql_int(standing->since),
		   ts_sql_int(standing->stored_at), ts_sql_text(standing->newest->checksum),
		   ts_sql_int(ts_sql_now()));
}

static struct ts_error *change_row(const struct reflection *reflection, enum likeness likeness,
				   const json_t *body)
{
	struct ts_store *store = reflection->replica->store;
	const char *digest = reflection->holdings->digest.text;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	if (likeness == DUE)
		ts_execute(&session,
			   "UPDATE files SET looked_at = ? WHERE digest = ? AND space = ?",
			   ts_sql_int(ts_sql_now()), ts_sql_text(digest),
			   ts_sql_text(reflection->space));
	else if (body)
		write_row(&session, reflection, body);
	else
		ts_execute(&session,
			   "DELETE FROM files WHERE digest = ? AND space = ? AND type = ?",
			   ts_sql_text(digest), ts_sql_text(reflection->space),
			   ts_sql_text(reflection->type));
	struct ts_error *err = ts_session_finish(&session);
	if (likeness != DUE && strcmp(reflection->type, TS_FILE_BINARY) == 0)
		ts_mirror_note_change(store);
	return err || reflection->standing.newest ? err : ts_catalog_release_bytes(store, digest);
}

static struct ts_error *reflect(struct ts_replica *replica, const struct ts_holdings *holdings,
				const char *space, const char *type, struct ts_text known)
{
	struct reflection reflection = { replica, holdings, space, type,
					 ts_holdings_standing(holdings, space, type) };
	const char *digest = holdings->digest.text;
	bool exists = reflection.standing.newest;
	ts_cleanup_json json_t *body = NULL;
	for (;;) {
		enum likeness likeness;
		struct ts_error *err;
		{
			TS_HOLD(&replica->store->files_lock);
			/* A later listing has overtaken this one. */
			if (ts_looks_recall(replica, space, type, digest) > holdings->began_at)
				return NULL;
			if ((err = compare(&reflection, &likeness)))
				return err;
			if (!exists || body || likeness >= DUE) {
				if (likeness != (exists ? SAME : ABSENT))
					err = change_row(&reflection, likeness, body);
				if (!err)
					ts_looks_note(replica, space, type, digest,
						      holdings->began_at);
				return err;
			}
		}
		if ((err = read_body(&reflection, known, &body)))
			return err;
	}
}

struct ts_error *ts_mirror_holdings(struct ts_replica *replica, const struct ts_holdings *holdings,
				    const char *space, const char *type, struct ts_text known)
{
	ts_cleanup(ts_holdings_deinit) struct ts_holdings fresh = { .patience =
									    holdings->patience };
	/* The shared space first, so that a look at one space vouches for both. */
	for (int attempt = 1;; attempt++) {
		struct ts_error *err = reflect(replica, holdings, TS_SHARED_SPACE, type, known);
		if (!err && strcmp(space, TS_SHARED_SPACE) != 0)
			err = reflect(replica, holdings, space, type, known);
		if (!err || (err->code != TS_ERROR_NOT_FOUND && err->code != TS_ERROR_DAMAGED))
			return err;
		if (attempt == TS_MAX_READ_ATTEMPTS) {
			if (err->code == TS_ERROR_NOT_FOUND)
				err->code = TS_ERROR_UNAVAILABLE;
			return ts_error_prefix(err, "cannot read %s from the object store",
					       holdings->digest.text);
		}
		ts_error_destroy(err);
		if ((err = ts_holdings_read(replica, holdings->digest.text, &fresh)))
			return err;
		holdings = &fresh;
	}
}

struct ts_error *ts_mirror_file(struct ts_replica *replica, const char *space, const char *type,
				const char *digest, enum ts_s3_patience patience)
{
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { .patience = patience };
	struct ts_error *err = ts_holdings_read(replica, digest, &holdings);
	return err ? err : ts_mirror_holdings(replica, &holdings, space, type, TS_TEXT(""));
}

bool ts_mirror_knows(struct ts_replica *replica, const struct ts_record *record)
{
	struct ts_session session = ts_session_begin(replica->store->catalog, TS_SESSION_READ);
	bool known = ts_query_int(&session,
				  "SELECT 1 FROM files WHERE digest = ?1 AND space = ?2 AND "
				  "type = ?3 AND keep >= ?4 AND ?5 BETWEEN born AND stored_at",
				  ts_sql_text(record->digest.text), ts_sql_text(record->space),
				  ts_sql_text(record->type), ts_sql_int(record->keep),
				  ts_sql_int(record->time));
	ts_error_destroy(ts_session_finish(&session));
	return known;
}

struct ts_error *ts_mirror_keys(struct ts_store *store, int64_t file, struct ts_string_set *keys)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	ts_collect_texts(
		&session,
		ts_query(&session, "SELECT key FROM file_keys WHERE file = ?", ts_sql_int(file)),
		keys);
	return ts_session_finish(&session);
}

struct ts_error *ts_mirror_prune(struct ts_replica *replica)
{
	struct ts_store *store = replica->store;
	for (;;) {
		ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
		TS_HOLD(&store->files_lock);
		struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
		int64_t cutoff = ts_sql_now() - ROW_LIFETIME;
		ts_collect_texts(&session,
				 ts_query(&session,
					  "SELECT digest FROM files WHERE looked_at < ? LIMIT 32",
					  ts_sql_int(cutoff)),
				 &digests);
		for (size_t i = 0; i < ts_string_set_size(&digests); i++)
			ts_execute(&session, "DELETE FROM files WHERE digest = ? AND looked_at < ?",
				   ts_sql_text(ts_string_set_get(&digests, i).data),
				   ts_sql_int(cutoff));
		struct ts_error *err = ts_session_finish(&session);
		for (size_t i = 0; !err && i < ts_string_set_size(&digests); i++)
			err = ts_catalog_release_bytes(store, ts_string_set_get(&digests, i).data);
		if (err || !ts_string_set_size(&digests))
			return err;
		ts_mirror_note_change(store);
	}
}
