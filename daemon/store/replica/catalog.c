/* A replica's catalog. Each change is one transaction in the database.
 *
 * While a server is down, a file that is not kept goes into the state folder's own catalog instead,
 * so that jobs still run. Searches on this replica find it there until the outage is over. */
#include <inttypes.h>

#include "common/log.h"
#include "daemon/store/quota.h"
#include "daemon/store/replica/internal.h"
#include "daemon/store/rows/whole.h"

/* How long such files outlast an outage, for the jobs that are under way. */
#define OUTAGE_GRACE (60 * TS_SECOND)
#define UNLIMITED_DISK ((uint64_t)INT64_MAX)

static struct ts_error *sync_catalog(struct ts_store *store, int64_t max_age)
{
	struct ts_error *err = ts_changes_follow(store->replica, ts_now() - max_age);
	return err ? err : ts_replica_require_servers(store->replica);
}

static struct ts_error *check(struct ts_store *store)
{
	return ts_format_check(store->replica);
}

/* Takes @p file over, and puts it before the others that are cache in its space. */
static bool merge(struct ts_file_vector *files, struct ts_file *file)
{
	size_t place = 0;
	bool is_new = file->is_stranded = true;
	ts_vector_for_each (other, files) {
		place += (*other)->own != file->own ? (*other)->own : (*other)->keep;
		is_new &= (*other)->own != file->own ||
			  strcmp((*other)->digest.text, file->digest.text) != 0;
	}
	if (!is_new || !ts_file_vector_reserve(files, 1)) {
		ts_file_destroy(file);
		return !is_new;
	}
	memmove(files->data + place + 1, files->data + place,
		(files->size++ - place) * sizeof(struct ts_file *));
	files->data[place] = file;
	return true;
}

static struct ts_error *search(struct ts_store *store, const struct ts_search *search,
			       struct ts_file_vector *files)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector found = { 0 };
	ts_cleanup(ts_files_deinit) struct ts_file_vector local = { 0 };
	ts_cleanup_error struct ts_error *failure =
		ts_cached_search(store->replica, search, &found);
	struct ts_error *err = ts_local_catalog.search(store, search, &local);
	if (err)
		return err;
	ts_vector_for_each (file, &local)
		if (!merge(&found, ts_steal(*file)))
			return &ts_enomem;
	if (!ts_file_vector_reserve(files, found.size))
		return &ts_enomem;
	ts_vector_for_each (file, &found)
		files->data[files->size++] = ts_steal(*file);
	if (failure && (!found.size || failure->code != TS_ERROR_UNAVAILABLE))
		return ts_steal(failure);
	/* Another replica may have taken it for itself. */
	return search->type && !found.size ? ts_replica_require_servers(store->replica) : NULL;
}

static struct ts_error *no_room(const struct ts_limits *limits)
{
	return ts_error_format(TS_ERROR_NO_SPACE,
			       "the file does not fit the %" PRIu64
			       " bytes for files that are not kept, beside those in use; upload it "
			       "to be kept, or raise --object-store-cache-limit with --set-limits",
			       limits->cache_limit);
}

static void admit(struct ts_session *session, const struct ts_limits *limits,
		  const struct ts_new_row *row)
{
	if (row->file->keep)
		ts_quota_admit(session, limits, UNLIMITED_DISK, row);
	else if (row->size > limits->cache_limit &&
		 !ts_query_int(session, "SELECT 1 FROM files WHERE digest = ?1 AND space = ?2",
			       ts_sql_text(row->digest.text), ts_sql_text(row->file->space)))
		ts_session_fail(session, no_room(limits));
}

/* The oldest files that are not kept and meet the condition, as many as free ?2 bytes. */
#define OLDEST(condition)                                                                          \
	"SELECT id, digest FROM (SELECT *, sum(charge) OVER (ORDER BY stored_at, id) - charge AS " \
	"freed FROM (SELECT id, digest, charge, stored_at FROM files AS f WHERE NOT keep "         \
	"AND " condition " ORDER BY stored_at LIMIT 256) AS oldest) AS sums WHERE freed < ?2"
#define STALE OLDEST("stored_at < ?1 - ?3 AND NOT " TS_IS_HELD("stored_at"))
#define OF_A_LARGER_SPACE                                                                          \
	OLDEST("space = (SELECT space FROM spaces ORDER BY cache_bytes DESC LIMIT 1) AND space "   \
	       "!= ?3")

/* Files that are fresh or held go only for a space that has less, so a flood displaces no other. */
static void evict(struct ts_session *session, const struct ts_limits *limits, const char *space)
{
	for (uint64_t bytes;
	     (bytes = ts_query_int(session, "SELECT sum(cache_bytes) FROM spaces")) >
	     limits->cache_limit;) {
		struct ts_sql_value now = ts_sql_int(session->now),
				    excess = ts_sql_int((int64_t)(bytes - limits->cache_limit));
		if (!ts_rows_delete(
			    session,
			    ts_query(session, STALE, now, excess, ts_sql_int(TS_CACHE_GRACE)),
			    NULL) &&
		    !ts_rows_delete(
			    session,
			    ts_query(session, OF_A_LARGER_SPACE, now, excess, ts_sql_text(space)),
			    NULL))
			ts_session_fail(session, no_room(limits));
	}
}

static void write_row(struct ts_session *session, const void *context)
{
	const struct ts_new_row *row = context;
	struct ts_limits limits = ts_limits_read(session);
	admit(session, &limits, row);
	ts_rows_insert(session, row);
	if (!row->file->keep)
		evict(session, &limits, row->file->space);
}

static struct ts_error *add_to_servers(struct ts_replica *replica, struct ts_new_copy copy,
				       const struct ts_new_file *file)
{
	struct ts_new_row row = { file, *copy.digest, .size = copy.size };
	/* The transaction decides. This spares the bucket a file that it would refuse. */
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	struct ts_limits limits = ts_limits_read(&session);
	admit(&session, &limits, &row);
	copy.is_sent_anyway = !ts_query_int(
		&session, "SELECT 1 FROM files WHERE digest = ?1 AND space IN (?2, 'shared')",
		ts_sql_text(copy.digest->text), ts_sql_text(file->space));
	struct ts_error *err;
	if ((err = ts_session_finish(&session)) ||
	    (err = ts_objects_add(replica, &copy, write_row, &row)))
		return err;
	return ts_changes_follow(replica, ts_now());
}

static struct ts_error *add(struct ts_store *store, struct ts_spool *spool,
			    const struct ts_new_file *file)
{
	struct ts_new_copy copy = { &spool->digest, spool->fd, .size = spool->size };
	struct ts_error *err = add_to_servers(store->replica, copy, file);
	if (!err)
		ts_objects_cache(store, spool);
	ts_cleanup_error struct ts_error *outage =
		err ? ts_replica_require_servers(store->replica) : NULL;
	if (!err || file->keep || (!outage && ts_s3_state(store->replica->s3).up) ||
	    (err = ts_error_unless(err, TS_ERROR_UNAVAILABLE)))
		return err;
	store->replica->down_at = ts_now();
	err = ts_local_catalog.add(store, spool, file);
	store->replica->has_stranded_files = true;
	return err;
}

static struct ts_error *keep_stranded(struct ts_store *store, const struct ts_file *file,
				      const struct ts_origin *origin)
{
	ts_cleanup(ts_whole_row_deinit) struct ts_whole_row whole = { 0 };
	ts_cleanup_close int fd = -1;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	ts_rows_read_whole(&session, file->id, &whole);
	struct ts_error *err;
	if ((err = ts_session_finish(&session)) || (err = ts_local_open(store, file, &fd)))
		return err;
	struct ts_new_copy copy = { &file->digest, fd, .size = file->size };
	whole.file.origin = origin;
	return add_to_servers(store->replica, copy, &whole.file);
}

static struct ts_error *keep(struct ts_store *store, const struct ts_file *file,
			     const struct ts_origin *origin)
{
	if (file->is_stranded)
		return keep_stranded(store, file, origin);
	struct ts_replica *replica = store->replica;
	struct ts_error *err = file->keep ? NULL : ts_replica_blobs.verify(store, file);
	if (err)
		return err;
	struct ts_new_file kept = { .space = file->space, .keep = true, .info = file->info };
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	struct ts_limits limits = ts_limits_read(&session);
	admit(&session, &limits,
	      &(struct ts_new_row){ &kept, file->digest, .size = file->size, .id = file->id });
	ts_rows_keep(&session, file, origin);
	err = ts_session_finish(&session);
	return err ? err : ts_changes_follow(replica, ts_now());
}

static struct ts_error *change(struct ts_store *store, ts_row_changer *change_rows, void *context)
{
	struct ts_replica *replica = store->replica;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	ts_session_fail(&session, ts_format_check(replica));
	change_rows(&session, context, NULL);
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	ts_replica_wake_upkeep(replica);
	return ts_changes_follow(replica, ts_now());
}

static struct ts_error *remove_files(struct ts_store *store, const struct ts_removal *removal,
				     bool *found_ret)
{
	struct ts_replica *replica = store->replica;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	ts_session_fail(&session, ts_format_check(replica));
	bool found = ts_rows_remove(&session, removal, NULL);
	struct ts_error *err;
	if ((err = ts_error_unless(ts_session_finish(&session), TS_DRY_RUN)) ||
	    (err = ts_local_catalog.remove(store, removal, found_ret)))
		return err;
	*found_ret |= found;
	ts_replica_wake_upkeep(replica);
	return ts_changes_follow(replica, ts_now());
}

static struct ts_error *read_quota(struct ts_store *store, const char *space, struct ts_quota *ret)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	struct ts_limits limits = ts_limits_read(&session);
	*ret = ts_quota_read(&session, &limits, UNLIMITED_DISK, space);
	return ts_session_finish(&session);
}

static struct ts_error *count(struct ts_store *store, const char *space,
			      struct ts_store_usage *usage)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	struct ts_limits limits = ts_limits_read(&session);
	ts_session_fail(&session, ts_format_check(store->replica));
	ts_rows_count(&session, space, usage);
	ts_cleanup_error struct ts_error *failure = ts_session_finish(&session);
	if (failure)
		limits = ts_limits_recall(store->replica);
	usage->quota_limit = limits.data_limit;
	usage->total_data_limit = limits.total_data_limit;

	session = ts_session_begin(store->replica->cache, TS_SESSION_WRITE);
	if (!failure)
		ts_execute(&session, "INSERT OR REPLACE INTO counts VALUES (?, ?)",
			   ts_sql_text(space), ts_sql_blob(usage, sizeof(*usage)));
	struct ts_query *row =
		ts_query(&session, "SELECT usage FROM counts WHERE space = ?", ts_sql_text(space));
	if (ts_next_row(&session, row) && ts_column_bytes(row, 0).size == sizeof(*usage))
		memcpy(usage, ts_column_bytes(row, 0).data, sizeof(*usage));
	ts_log_error(ts_session_finish(&session));
	return NULL;
}

#define STRANDED                                                                                   \
	"FROM files AS f WHERE (space < '" TS_COPIES_SPACE "' OR space > '" TS_COPIES_SPACE "')"

static struct ts_error *drop_outage_files(struct ts_store *store)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	TS_HOLD(&store->files_lock);
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	ts_rows_delete(&session,
		       ts_query(&session,
				"SELECT id, digest " STRANDED " AND NOT " TS_IS_HELD("used_at"),
				ts_sql_int(session.now)),
		       &digests);
	store->replica->has_stranded_files = ts_query_int(&session, "SELECT 1 " STRANDED);
	return ts_string_set_size(&digests) ? ts_catalog_finish_removal(store, &session, &digests)
					    : ts_session_finish(&session);
}

static void tidy(struct ts_store *store)
{
	ts_log_error(ts_cached_searches_trim(store->replica));
	if (ts_now() - store->replica->down_at > OUTAGE_GRACE)
		ts_log_error(drop_outage_files(store));
}

const struct ts_catalog_ops ts_replica_catalog = { .search = search,
						   .add = add,
						   .keep = keep,
						   .change = change,
						   .remove = remove_files,
						   .read_quota = read_quota,
						   .count = count,
						   .tidy = tidy,
						   .sync = sync_catalog,
						   .check = check };
