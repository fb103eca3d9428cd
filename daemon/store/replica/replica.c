/* Ties a store to its two servers, and watches them. */
#include "common/log.h"
#include "daemon/store/replica/internal.h"
#include "schema/embedded.h"

#define PROBE_INTERVAL TS_SECOND
/* The changes are read this often even without a notification, which may have been lost. */
#define FOLLOW_INTERVAL (TS_SECOND / 2)
#define RETRY_INTERVAL (TS_SECOND / 4)

static struct ts_error *follow_database(struct ts_replica *replica)
{
	bool refused;
	struct ts_error *err = ts_postgres_connect(replica->database, true, &refused);
	if (!err && !replica->has_limits)
		replica->has_limits = !(err = ts_limits_adopt(replica));
	if (err || (err = ts_changes_follow(replica, ts_now())))
		return err;
	return ts_cached_searches_renew(replica);
}

static int64_t watch_database(struct ts_store *store)
{
	struct ts_replica *replica = store->replica;
	ts_cleanup_error struct ts_error *err = follow_database(replica);
	ts_cleanup_error struct ts_error *outage = ts_replica_require_servers(replica);
	if (outage)
		replica->down_at = ts_now();
	/* What the resolver remembers has warnings that depend on an outage. */
	store->binaries_version += replica->was_down != (outage != NULL);
	replica->was_down = outage;
	if (!err)
		ts_postgres_await_change(replica->database, FOLLOW_INTERVAL);
	return err ? RETRY_INTERVAL : 0;
}

static int64_t probe_interval(const struct ts_replica *replica)
{
	bool works = ts_s3_state(replica->s3).answers && replica->format == TS_FORMAT_2;
	return works ? PROBE_INTERVAL : RETRY_INTERVAL;
}

static int64_t watch_bucket(struct ts_store *store)
{
	struct ts_replica *replica = store->replica;
	ts_error_destroy(ts_format_claim(replica, TS_S3_PROBE));
	if (replica->format == TS_FORMAT_2)
		ts_error_destroy(ts_s3_check_permissions(replica->s3, TS_S3_UNLESS_DOWN));
	return probe_interval(replica);
}

static struct ts_error *try_bucket(struct ts_replica *replica)
{
	ts_cleanup_error struct ts_error *err = ts_format_read(replica, TS_S3_PROBE);
	if (ts_s3_state(replica->s3).refused) {
		/* To a caller that may not list, Amazon denies a GET of what is not there. */
		bool found;
		struct ts_error *cause =
			ts_s3_has_prefix(replica->s3, TS_FILES_FOLDER, TS_S3_PROBE, &found);
		return cause ? cause : ts_steal(err);
	}
	if (err)
		return NULL;
	/* One bad read is no reason to refuse. */
	if (replica->format != TS_FORMAT_2)
		ts_error_destroy(ts_format_claim(replica, TS_S3_PROBE));
	if (replica->format != TS_FORMAT_2 && replica->format != TS_FORMAT_UNREAD)
		return NULL;
	err = ts_s3_check_permissions(replica->s3, TS_S3_PROBE);
	return ts_s3_state(replica->s3).refused ? ts_steal(err) : NULL;
}

/* A replica must be able to start, and answer from its disk, while a server is down. */
static struct ts_error *greet(struct ts_replica *replica)
{
	bool refused;
	struct ts_error *err = ts_replica_connect(replica, true, &refused);
	if (refused)
		return err;
	ts_error_destroy(err);
	if ((err = try_bucket(replica)))
		return ts_error_prefix(err, "cannot use %s", replica->settings->object_store);
	return ts_format_check(replica);
}

static struct ts_text location_of(const struct ts_store_settings *settings)
{
	struct ts_text location = ts_text_of(settings->object_store);
	while (ts_text_cut_suffix(&location, TS_TEXT("/")))
		continue;
	return location;
}

void ts_replica_claim_folder(struct ts_session *session, const struct ts_store_settings *settings)
{
	struct ts_text location = location_of(settings);
	ts_execute(session, "INSERT OR IGNORE INTO object_store VALUES (CAST(? AS TEXT), 0)",
		   ts_sql_blob(location.data, location.size));
}

struct ts_error *ts_replica_check_folder(struct ts_store *store)
{
	const struct ts_store_settings *settings = &store->settings;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	struct ts_query *row = ts_query(&session, "SELECT location FROM object_store");
	bool is_claimed = ts_next_row(&session, row);
	if (is_claimed && !ts_text_equal(ts_text_of(ts_column_text(row, 0)), location_of(settings)))
		ts_session_fail(&session,
				ts_error_format(TS_ERROR_BAD_OPTION,
						"%s is the cache of a replica; give --object-store "
						"%s and its --database, or another --state-dir",
						settings->folder, ts_column_text(row, 0)));
	if (!is_claimed && settings->database &&
	    ts_query_int(&session, "SELECT 1 FROM files LIMIT 1"))
		ts_session_fail(
			&session,
			ts_error_format(TS_ERROR_BAD_OPTION,
					"%s holds a single daemon's files; move them into the "
					"bucket with --migrate, or give another --state-dir",
					settings->folder));
	return ts_session_finish(&session);
}

struct ts_error *ts_replica_attach(struct ts_store *store)
{
	struct ts_error *err;
	if ((err = ts_replica_create(&store->settings, &store->replica)) ||
	    (err = greet(store->replica)) ||
	    (err = ts_sqlite_create(store->settings.folder, "catalog-cache.db",
				    ts_catalog_cache_migrations, TS_DATABASE_DISPOSABLE,
				    &store->replica->cache)))
		return err;
	store->replica->store = store;
	store->replica->down_at = ts_now();
	store->replica->has_stranded_files = true; /* Perhaps. */
	store->catalog = store->replica->database;
	store->catalog_ops = &ts_replica_catalog;
	store->blob_ops = &ts_replica_blobs;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE_DURABLY);
	ts_replica_claim_folder(&session, &store->settings);
	return ts_session_finish(&session);
}

struct ts_error *ts_replica_start(struct ts_replica *replica)
{
	/* The first request must not meet what has changed while this replica was away. */
	if (ts_postgres_state(replica->database).up)
		ts_log_error(follow_database(replica));
	struct ts_store *store = replica->store;
	struct ts_error *err;
	if ((err = ts_housekeeper_create(store, ts_replica_upkeep, TS_SECOND, &replica->upkeep)) ||
	    (err = ts_housekeeper_create(store, watch_database, 0, &replica->database_watcher)))
		return err;
	return ts_housekeeper_create(store, watch_bucket, probe_interval(replica),
				     &replica->bucket_watcher);
}

void ts_replica_join(struct ts_replica *replica)
{
	ts_housekeeper_destroy(replica->bucket_watcher);
	ts_housekeeper_destroy(replica->database_watcher);
	ts_housekeeper_destroy(replica->upkeep);
}

void ts_replica_states(struct ts_replica *replica, struct ts_remote_state *bucket_ret,
		       struct ts_remote_state *database_ret)
{
	struct ts_s3_state s3 = ts_s3_state(replica->s3);
	ts_cleanup_error struct ts_error *err = ts_format_check(replica);
	*bucket_ret = (struct ts_remote_state){ .up = s3.up && !err &&
						      replica->format != TS_FORMAT_UNREAD,
						.requests = s3.requests,
						.failures = s3.failures,
						.bytes_sent = s3.bytes_sent,
						.bytes_received = s3.bytes_received };
	snprintf(bucket_ret->problem, sizeof(bucket_ret->problem), "%s",
		 err ? err->message : s3.problem);
	*database_ret = ts_postgres_state(replica->database);
	database_ret->up &= replica->synced_at != 0;
}
