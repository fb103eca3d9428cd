/* Ties a store to its bucket, and watches whether that is up. */
#include "common/clock.h"
#include "common/log.h"
#include "daemon/store/replica/internal.h"

#define PROBE_INTERVAL TS_SECOND
#define DOWN_PROBE_INTERVAL (TS_SECOND / 4)

static struct ts_text location_of(const struct ts_store *store)
{
	struct ts_text location = ts_text_of(store->settings.object_store);
	while (ts_text_cut_suffix(&location, TS_TEXT("/")))
		continue;
	return location;
}

struct ts_error *ts_replica_check_format(const struct ts_replica *replica)
{
	if (!replica->has_other_format)
		return NULL;
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "the object `" TS_FORMAT_NAME "` in %s names a layout that this "
			       "tracesymd does not know; upgrade it, or give another prefix",
			       replica->store->settings.object_store);
}

static struct ts_error *probe(struct ts_replica *replica, enum ts_s3_patience patience)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer format = { 0 };
	struct ts_error *err = ts_s3_get_text(replica->s3, TS_FORMAT_NAME, patience, &format);
	if (!err)
		replica->has_other_format =
			!ts_text_equal(ts_buffer_view(&format), TS_TEXT(TS_FORMAT));
	if (!err || err->code != TS_ERROR_NOT_FOUND)
		return err;
	ts_error_destroy(err);
	return ts_s3_put_text(replica->s3, TS_FORMAT_NAME, TS_TEXT(TS_FORMAT));
}

static void *watch(void *argument)
{
	struct ts_replica *replica = argument;
	while (ts_replica_pause(replica, ts_s3_state(replica->s3).answers ? PROBE_INTERVAL
									  : DOWN_PROBE_INTERVAL)) {
		ts_error_destroy(probe(replica, TS_S3_PROBE));
		if (!replica->has_other_format)
			ts_error_destroy(ts_s3_check_permissions(replica->s3, TS_S3_UNLESS_DOWN));
	}
	return NULL;
}

static struct ts_error *try_bucket(struct ts_replica *replica)
{
	ts_cleanup_error struct ts_error *err = probe(replica, TS_S3_PROBE);
	struct ts_s3_state state = ts_s3_state(replica->s3);
	if (state.refused) {
		/* To a caller that may not list, Amazon denies a GET of what is not there. */
		struct ts_error *cause = ts_s3_check_listing(replica->s3, TS_S3_PROBE);
		return cause ? cause : ts_steal(err);
	}
	/* One bad read is no reason to refuse. */
	if (replica->has_other_format)
		ts_error_destroy(probe(replica, TS_S3_PROBE));
	if (!state.answers || replica->has_other_format)
		return NULL;
	ts_error_destroy(err);
	err = ts_s3_check_permissions(replica->s3, TS_S3_PROBE);
	return ts_s3_state(replica->s3).refused ? ts_steal(err) : NULL;
}

/* A replica must be able to start, and answer from its disk, while the store is down. */
static struct ts_error *greet(struct ts_replica *replica)
{
	struct ts_error *refusal = try_bucket(replica);
	if (refusal)
		return ts_error_prefix(refusal, "cannot use %s",
				       replica->store->settings.object_store);
	return ts_replica_check_format(replica);
}

struct ts_error *ts_replica_create(struct ts_store *store, struct ts_replica **ret)
{
	if (!store->settings.object_store)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--migrate needs --object-store s3://BUCKET/PREFIX");
	if (store->settings.replica_delay <= 0)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--object-store-delay cannot be 0; give one such as 1s");
	if (store->settings.object_store_timeout <= 0)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--object-store-timeout cannot be 0; give one such as 5s");
	struct ts_replica *replica = calloc(1, sizeof(*replica));
	if (!replica)
		return &ts_enomem;
	replica->store = store;
	pthread_mutex_init(&replica->lock, NULL);
	pthread_mutex_init(&replica->looks_lock, NULL);
	pthread_cond_init(&replica->changed, NULL);
	struct ts_error *err;
	if ((err = ts_s3_create(store->settings.object_store, store->settings.object_store_timeout,
				&replica->s3)) ||
	    (err = greet(replica)))
		ts_replica_destroy(replica);
	else
		*ret = replica;
	return err;
}

void ts_replica_claim_folder(const struct ts_replica *replica, struct ts_session *session)
{
	struct ts_text location = location_of(replica->store);
	ts_execute(session, "INSERT OR IGNORE INTO object_store VALUES (CAST(? AS TEXT), 0)",
		   ts_sql_blob(location.data, location.size));
}

/* A replica drops what its bucket lacks, and a single daemon would miss what its disk lacks. */
static struct ts_error *check_folder(struct ts_store *store, bool *is_claimed_ret)
{
	const struct ts_store_settings *settings = &store->settings;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(&session, "SELECT location FROM object_store");
	*is_claimed_ret = ts_next_row(&session, row);
	if (*is_claimed_ret &&
	    !ts_text_equal(ts_text_of(ts_column_text(row, 0)), location_of(store)))
		ts_session_fail(
			&session,
			ts_error_format(TS_ERROR_BAD_OPTION,
					"%s is the cache of a replica; give --object-store %s, "
					"or another --state-dir",
					settings->folder, ts_column_text(row, 0)));
	if (!*is_claimed_ret && settings->object_store && !settings->migrate &&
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
	bool is_claimed;
	struct ts_error *err = check_folder(store, &is_claimed);
	if (err || !store->settings.object_store || (store->settings.migrate && !is_claimed) ||
	    (err = ts_replica_create(store, &store->replica)) || is_claimed)
		return err;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE_DURABLY);
	ts_replica_claim_folder(store->replica, &session);
	return ts_session_finish(&session);
}

struct ts_error *ts_replica_start(struct ts_store *store)
{
	static void *(*const bodies[])(void *) = { watch, ts_census_thread, ts_sweep_thread };
	struct ts_replica *replica = store->replica;
	for (size_t i = 0; replica && i < TS_ARRAY_SIZE(bodies); i++) {
		int status = pthread_create(&replica->threads[i], NULL, bodies[i], replica);
		if (status)
			return ts_error_errno(status, "cannot start a thread");
		replica->thread_count++;
	}
	return NULL;
}

static void stop(struct ts_replica *replica)
{
	TS_HOLD(&replica->lock);
	replica->stopping = true;
	if (replica->s3)
		ts_s3_stop(replica->s3);
	pthread_cond_broadcast(&replica->changed);
}

void ts_replica_stop(struct ts_store *store)
{
	if (store->replica)
		stop(store->replica);
}

void ts_replica_destroy(struct ts_replica *replica)
{
	if (!replica)
		return;
	stop(replica);
	while (replica->thread_count)
		pthread_join(replica->threads[--replica->thread_count], NULL);
	ts_census_deinit(&replica->census);
	ts_s3_destroy(replica->s3);
	free(replica);
}

bool ts_replica_pause(struct ts_replica *replica, int64_t duration)
{
	struct timespec until = ts_timespec(ts_now() + duration);
	TS_HOLD(&replica->lock);
	while (!replica->stopping && pthread_cond_clockwait(&replica->changed, &replica->lock,
							    CLOCK_MONOTONIC, &until) == 0)
		continue;
	return !replica->stopping;
}

int64_t ts_replica_delay(const struct ts_store *store)
{
	return store->replica ? store->settings.replica_delay : 0;
}

bool ts_replica_state(const struct ts_store *store, struct ts_s3_state *ret)
{
	if (store->replica)
		*ret = ts_s3_state(store->replica->s3);
	return store->replica;
}

void ts_replica_note_time(struct ts_replica *replica, int64_t time)
{
	/* S3 refuses a clock that is 15 minutes off, so what lies further ahead is no clock's. */
	if (time <= ts_sql_now() + TS_HOUR)
		ts_advance_time(&replica->latest_time, time);
}

int64_t ts_replica_next_time(struct ts_replica *replica)
{
	ts_replica_note_time(replica, ts_sql_now());
	return ++replica->latest_time;
}
