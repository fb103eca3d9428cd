/* A replica's blobs: objects in the bucket, each with a row in the table `objects`.
 *
 *   pending --> live <--> lost          An acknowledged upload has its bytes in the bucket,
 *      |    \    |        /             whatever is deleted meanwhile, since:
 *      v     v   v       v
 *   abandoned   retired
 *
 * 1. An object's row is committed before its first byte is sent, and its name is never used again.
 * 2. A file's row is committed only together with the finding that a copy of it is live. A copy
 *    becomes live after the bucket has acknowledged it. One that is live already is first looked
 *    for in the bucket, and replaced if it has vanished.
 * 3. A live copy is retired only in the transaction that deletes the last row with its digest, or
 *    that makes another live. Transactions take turns.
 * 4. Only retired and abandoned objects are deleted, and their rows after them. No state follows
 *    those two, so a deletion may arrive however late, and from any number of replicas.
 *
 * An object without a row is never touched, so an old database spares the later uploads. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/random.h"
#include "daemon/store/replica/internal.h"

#define ABANDONED_AFTER (24 * TS_CATALOG_HOUR)
/* When a lost object is looked for again. To try a damaged one takes a whole download. */
#define RETRY_GONE (5 * TS_CATALOG_SECOND)
#define RETRY_DAMAGED TS_CATALOG_HOUR

enum {
	/* A bad download may be the network's fault, and a vanished one another replica's. */
	MAX_READ_ATTEMPTS = 3,
	CHECKSUM_LENGTH = 32,
	DELETIONS_AT_ONCE = 256,
	RECOVERIES_AT_ONCE = 16
};

/* Of a copy with "" as @p index_key. Leaves the name empty if none is live. */
static struct ts_error *find_live(struct ts_replica *replica, const char *digest,
				  const char *index_key, struct ts_object_name *ret)
{
	struct ts_error *err = ts_replica_require_servers(replica);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	struct ts_query *row =
		ts_query(&session,
			 "SELECT name FROM objects WHERE (digest = ?1 OR ?1 IS NULL) AND "
			 "index_key = ?2 AND state = 'live' LIMIT 1",
			 ts_sql_text(digest), ts_sql_text(index_key));
	snprintf(ret->text, sizeof(ret->text), "%s",
		 ts_next_row(&session, row) ? ts_column_text(row, 0) : "");
	return ts_session_finish(&session);
}

/* After an error the object may still arrive, so its row stays pending. */
static struct ts_error *send_object(struct ts_replica *replica, const struct ts_new_copy *object,
				    const char *index_key)
{
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	ts_execute(&session, "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, 'pending', ?5)",
		   ts_sql_text(object->sent.text), ts_sql_text(object->digest->text),
		   ts_sql_text(index_key), ts_sql_int((int64_t)object->size),
		   ts_sql_int(session.now + ABANDONED_AFTER));
	struct ts_error *err = ts_session_finish(&session);
	return err ? err : ts_s3_put_file(replica->s3, object->sent.text, object->fd, object->size);
}

#define SAME_CONTENT "digest = ?1 AND index_key = ?2"

/* Makes the object that was sent live, unless another upload was quicker or no row has its digest.
 * False if none is live then. */
static bool make_live(struct ts_session *session, const struct ts_new_copy *object,
		      const char *index_key)
{
	struct ts_sql_value digest = ts_sql_text(object->digest->text),
			    key = ts_sql_text(index_key);
	ts_execute(session,
		   "UPDATE objects SET state = 'retired' "
		   "WHERE " SAME_CONTENT " AND (state = 'lost' OR name = ?3)",
		   digest, key, ts_sql_text(object->vanished.text));
	ts_execute(
		session,
		"UPDATE objects SET due_at = NULL, state = CASE WHEN EXISTS (SELECT 1 FROM files "
		"WHERE digest = ?1) AND NOT EXISTS (SELECT 1 FROM objects WHERE " SAME_CONTENT
		" AND state = 'live') THEN 'live' ELSE 'retired' END "
		"WHERE name = ?3 AND state = 'pending'",
		digest, key, ts_sql_text(object->sent.text));
	return ts_query_int(session,
			    "SELECT 1 FROM objects WHERE " SAME_CONTENT " AND state = 'live'",
			    digest, key);
}

static struct ts_error *retire(struct ts_replica *replica, const char *name, const char *state)
{
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	ts_execute(&session, "UPDATE objects SET state = 'retired' WHERE name = ?1 AND state = ?2",
		   ts_sql_text(name), ts_sql_text(state));
	struct ts_error *err = ts_session_finish(&session);
	ts_replica_wake_upkeep(replica);
	return err;
}

/* The error is TS_ERROR_MISSING if no copy is live. */
static struct ts_error *commit_copy(struct ts_replica *replica, const struct ts_new_copy *copy,
				    ts_row_writer *write_rows, const void *context)
{
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	write_rows(&session, context);
	if (!make_live(&session, copy, ""))
		ts_session_fail(&session,
				ts_error_format(TS_ERROR_MISSING,
						"the upload took more than a day; try again"));
	bool has_garbage =
		ts_query_int(&session, "SELECT 1 FROM objects WHERE state = 'retired' LIMIT 1");
	struct ts_error *err = ts_session_finish(&session);
	if (has_garbage)
		ts_replica_wake_upkeep(replica);
	return err;
}

struct ts_error *ts_objects_add(struct ts_replica *replica, struct ts_new_copy *copy,
				ts_row_writer *write_rows, const void *context)
{
	struct ts_object_name live;
	bool is_there = false;
	struct ts_error *err;
	if ((err = find_live(replica, copy->digest->text, "", &live)) ||
	    (*live.text && (err = ts_s3_has(replica->s3, live.text, copy->size, &is_there))))
		return err;
	if (!is_there)
		copy->vanished = live;
	/* If that copy has been retired meanwhile, this upload sends its own. */
	else if (!copy->is_sent_anyway &&
		 (!(err = commit_copy(replica, copy, write_rows, context)) ||
		  (err = ts_error_unless(err, TS_ERROR_MISSING))))
		return err;
	snprintf(copy->sent.text, sizeof(copy->sent.text), TS_FILES_FOLDER "%s.copy.%016" PRIx64,
		 copy->digest->text, ts_entropy());
	if ((err = send_object(replica, copy, "")))
		return err;
	/* If only the reply to the commit was lost, the copy is no longer pending. */
	if ((err = commit_copy(replica, copy, write_rows, context)))
		ts_error_destroy(retire(replica, copy->sent.text, "pending"));
	if (err && err->code == TS_ERROR_MISSING)
		err->code = TS_ERROR_UNAVAILABLE;
	return err;
}

struct ts_error *ts_objects_add_index(struct ts_replica *replica, const char *key,
				      const struct ts_digest *home, int records_fd)
{
	struct stat status;
	if (fstat(records_fd, &status) < 0)
		return ts_error_errno(errno, "cannot read a new index");
	struct ts_new_copy index = { home, records_fd, .size = status.st_size };
	struct ts_digest checksum;
	struct ts_error *err;
	if ((err = find_live(replica, NULL, key, &index.sent)) || *index.sent.text ||
	    (err = ts_digest_stored_file(records_fd, "a new index", -1, &checksum)))
		return err;
	snprintf(index.sent.text, sizeof(index.sent.text),
		 TS_FILES_FOLDER "%s.index.%016" PRIx64 ".%.*s", home->text, ts_entropy(),
		 CHECKSUM_LENGTH, ts_digest_hex(&checksum));
	if ((err = send_object(replica, &index, key)))
		return err;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	make_live(&session, &index, key);
	/* The file's other indexes are of fewer companions or an older version. One that is still
	 * needed after that time is only made again. */
	ts_execute(
		&session,
		"UPDATE objects SET due_at = time + cache_age / 1000 FROM store WHERE digest = ?1 "
		"AND index_key NOT IN ('', ?2) AND state = 'live' AND due_at IS NULL AND "
		"cache_age > 0",
		ts_sql_text(home->text), ts_sql_text(key));
	return ts_session_finish(&session);
}

static struct ts_error *write_to_spool(void *context, const void *bytes, size_t size)
{
	return ts_spool_write(context, bytes, size);
}

/* @p checksum is the start of a digest's hex. The error is TS_ERROR_DAMAGED if the object lacks it,
 * and TS_ERROR_NOT_FOUND if it is gone. */
static struct ts_error *download(struct ts_replica *replica, const char *name, const char *checksum,
				 struct ts_spool **ret)
{
	for (int attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
		ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
		struct ts_error *err;
		if ((err = ts_spool_create(replica->store, &spool)) ||
		    (err = ts_s3_get(replica->s3, name, TS_S3_UNLESS_DOWN, write_to_spool,
				     spool)) ||
		    (err = ts_spool_finish(spool)))
			return err;
		if (strlen(checksum) >= CHECKSUM_LENGTH &&
		    strncmp(ts_digest_hex(&spool->digest), checksum, strlen(checksum)) == 0) {
			*ret = ts_steal(spool);
			return NULL;
		}
		ts_log("the object %s fails its checksum", name);
	}
	return ts_error_format(TS_ERROR_DAMAGED, "the object %s fails its checksum", name);
}

static bool is_loss(const struct ts_error *err)
{
	return err && (err->code == TS_ERROR_NOT_FOUND || err->code == TS_ERROR_DAMAGED);
}

/* A store that is starting may deny objects that it has, but then it denies `format` too. */
static struct ts_error *note_loss(struct ts_replica *replica, const struct ts_file *file,
				  const char *name, int64_t retry)
{
	struct ts_error *err;
	if ((err = ts_format_read(replica, TS_S3_UNLESS_DOWN)) || (err = ts_format_check(replica)))
		return err;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	if (ts_query_int(&session,
			 "UPDATE objects SET state = 'lost', due_at = ?2 "
			 "WHERE name = ?1 AND state = 'live' RETURNING 1",
			 ts_sql_text(name), ts_sql_int(session.now + retry)))
		ts_rows_mark_lost(&session, file->digest.text,
				  "put it back into the bucket, upload it again, or delete it");
	err = ts_session_finish(&session);
	ts_replica_wake_upkeep(replica);
	return err;
}

void ts_objects_note_if_lost(struct ts_session *session, const char *digest)
{
	if (!ts_query_int(session,
			  "SELECT 1 FROM objects WHERE " SAME_CONTENT " AND state = 'live'",
			  ts_sql_text(digest), ts_sql_text("")))
		ts_rows_mark_lost(session, digest, "upload it again, or delete it");
}

/* The searches that found the file must not find it again. */
static struct ts_error *report_gone(struct ts_replica *replica, const struct ts_file *file)
{
	struct ts_error *err = ts_changes_follow(replica, ts_now());
	return err ? err : ts_file_is_gone(file);
}

void ts_objects_cache(struct ts_store *store, struct ts_spool *spool)
{
	static const struct ts_file_info nothing = { .json = "{}" };
	struct ts_new_file copy = { .space = TS_COPIES_SPACE, .type = "copy", .info = &nothing };
	ts_log_error(ts_local_catalog.add(store, spool, &copy));
}

static struct ts_error *open_file(struct ts_store *store, const struct ts_file *file, int *fd_ret)
{
	struct ts_replica *replica = store->replica;
	struct ts_error *err = ts_local_open(store, file, fd_ret);
	if (!err || (err = ts_error_unless(err, TS_ERROR_MISSING)))
		return err;
	/* Each round finds a copy that has replaced the last one. */
	for (struct ts_object_name name;;) {
		ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
		if ((err = find_live(replica, file->digest.text, "", &name)) || !*name.text)
			return err ? err : report_gone(replica, file);
		if (!(err = download(replica, name.text, ts_digest_hex(&file->digest), &spool))) {
			ts_objects_cache(store, spool);
			*fd_ret = ts_steal_fd(&spool->fd);
			lseek(*fd_ret, 0, SEEK_SET);
		}
		if (!is_loss(err))
			return err;
		int64_t retry = err->code == TS_ERROR_DAMAGED ? RETRY_DAMAGED : RETRY_GONE;
		ts_error_destroy(err);
		if ((err = note_loss(replica, file, name.text, retry)))
			return err;
	}
}

static struct ts_error *verify_file(struct ts_store *store, const struct ts_file *file)
{
	struct ts_replica *replica = store->replica;
	if (file->is_stranded)
		return ts_local_verify(store, file);
	for (struct ts_object_name name;;) {
		bool is_there;
		struct ts_error *err;
		if ((err = find_live(replica, file->digest.text, "", &name)) || !*name.text)
			return err ? err : report_gone(replica, file);
		if ((err = ts_s3_has(replica->s3, name.text, file->size, &is_there)) || is_there ||
		    (err = note_loss(replica, file, name.text, RETRY_GONE)))
			return err;
	}
}

static struct ts_error *fetch_index(struct ts_store *store, const char *key, struct ts_spool **ret)
{
	struct ts_object_name name;
	struct ts_error *err = find_live(store->replica, NULL, key, &name);
	if (err || !*name.text ||
	    !is_loss(err = download(store->replica, name.text, strrchr(name.text, '.') + 1, ret)))
		return err;
	ts_error_destroy(err);
	return retire(store->replica, name.text, "live");
}

static struct ts_error *share_index(struct ts_store *store, const char *key,
				    const struct ts_digest *home, int records_fd)
{
	return ts_error_prefix(ts_objects_add_index(store->replica, key, home, records_fd),
			       "other replicas must make an index again");
}

const struct ts_blob_ops ts_replica_blobs = { open_file, verify_file, fetch_index, share_index };

static struct ts_error *recover(struct ts_replica *replica, const char *name, bool *found_ret)
{
	struct ts_digest digest;
	snprintf(digest.text, sizeof(digest.text), "%s", name + strlen(TS_FILES_FOLDER));
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	ts_cleanup_error struct ts_error *failure =
		download(replica, name, ts_digest_hex(&digest), &spool);
	if (failure && !is_loss(failure))
		return ts_steal(failure);
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	if (failure) {
		ts_execute(
			&session,
			"UPDATE objects SET due_at = ?2 WHERE name = ?1 AND state = 'lost'",
			ts_sql_text(name),
			ts_sql_int(session.now + (failure->code == TS_ERROR_DAMAGED ? RETRY_DAMAGED
										    : RETRY_GONE)));
	} else if (ts_query_int(&session,
				"UPDATE objects SET state = 'live', due_at = NULL "
				"WHERE name = ?1 AND state = 'lost' RETURNING 1",
				ts_sql_text(name))) {
		ts_rows_clear_lost(&session, digest.text);
		*found_ret = true;
		ts_log("the lost file %s is back", digest.text);
	}
	return ts_session_finish(&session);
}

struct ts_error *ts_objects_recover(struct ts_replica *replica, bool *has_lost_ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set names = { 0 };
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	*has_lost_ret =
		ts_query_int(&session, "SELECT 1 FROM objects WHERE state = 'lost' LIMIT 1");
	ts_collect_texts(&session,
			 ts_query(&session,
				  "SELECT name FROM objects, store WHERE state = 'lost' AND "
				  "due_at <= time ORDER BY due_at LIMIT ?1",
				  ts_sql_int(RECOVERIES_AT_ONCE)),
			 &names);
	struct ts_error *err = ts_session_finish(&session);
	bool found = false;
	for (size_t i = 0; !err && i < ts_string_set_size(&names); i++)
		err = recover(replica, ts_string_set_get(&names, i).data, &found);
	if (found)
		ts_replica_wake_upkeep(replica);
	return err;
}

struct collection {
	struct ts_replica *replica;
	bool are_abandoned;
	struct ts_string_set names;
	struct ts_error *_Atomic failure; /* One object that stays must not keep the others. */
};

static struct ts_error *delete_object(void *context, __attribute__((unused)) size_t thread,
				      size_t number)
{
	struct collection *collection = context;
	struct ts_replica *replica = collection->replica;
	const char *name = ts_string_set_get(&collection->names, number).data;
	struct ts_error *err;
	if ((collection->are_abandoned && (err = ts_s3_abort_uploads(replica->s3, name))) ||
	    (err = ts_s3_delete(replica->s3, name, TS_S3_RETRY))) {
		ts_error_destroy(atomic_exchange(&collection->failure, err));
		return NULL;
	}
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	ts_execute(&session, "DELETE FROM objects WHERE name = ?1", ts_sql_text(name));
	return ts_session_finish(&session);
}

static struct ts_error *collect(struct ts_replica *replica, const char *state)
{
	struct collection collection = { replica,
					 .are_abandoned = strcmp(state, "abandoned") == 0 };
	struct ts_error *err = NULL;
	for (size_t count = DELETIONS_AT_ONCE; count == DELETIONS_AT_ONCE && !err;) {
		struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
		ts_session_fail(&session, ts_replica_require_servers(replica));
		ts_collect_texts(&session,
				 ts_query(&session,
					  "SELECT name FROM objects WHERE state = ?1 LIMIT ?2",
					  ts_sql_text(state), ts_sql_int(DELETIONS_AT_ONCE)),
				 &collection.names);
		count = ts_string_set_size(&collection.names);
		if (!(err = ts_session_finish(&session)))
			err = ts_run_tasks(TS_S3_THREADS, count, delete_object, &collection);
		ts_string_set_deinit(&collection.names);
		if (collection.failure) {
			ts_log_error(err);
			ts_s3_note(replica->s3, TS_S3_COLLECT, err = collection.failure);
		}
	}
	return err;
}

struct ts_error *ts_objects_collect(struct ts_replica *replica)
{
	struct ts_error *err;
	/* Another replica may have deleted what this one could not. */
	if (!(err = collect(replica, "retired")) && !(err = collect(replica, "abandoned")))
		ts_s3_note(replica->s3, TS_S3_COLLECT, NULL);
	return err;
}
