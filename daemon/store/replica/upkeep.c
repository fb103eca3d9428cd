/* Removes what has expired. Every replica does, and any number may at once. */
#include "common/log.h"
#include "daemon/store/replica/internal.h"

#define INTERVAL (60 * TS_SECOND)
#define RETRY_INTERVAL (5 * TS_SECOND)
#define REVIEW_INTERVAL (3600 * TS_SECOND)
/* A replica that was away for longer asks anew for all that it knew. */
#define CHANGES_LIFETIME (24 * TS_CATALOG_HOUR)

static struct ts_error *expire_some(struct ts_replica *replica, bool *found_ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	ts_cleanup(ts_string_set_deinit) struct ts_string_set log = { 0 };
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	struct ts_limits limits = ts_limits_read(&session);
	struct ts_sql_value now = ts_sql_int(session.now);
	ts_rows_expire(&session, limits.retention, &digests, &log);
	if (limits.cache_age)
		ts_rows_delete(&session,
			       ts_query(&session,
					"SELECT id, digest FROM files AS f WHERE NOT keep AND "
					"stored_at < ?1 - ?2 AND NOT " TS_IS_HELD(
						"stored_at") " LIMIT 256",
					now, ts_sql_int(limits.cache_age / 1000)),
			       &digests);
	ts_execute(&session,
		   "UPDATE objects SET state = CASE state WHEN 'live' THEN 'retired' ELSE "
		   "'abandoned' END WHERE state IN ('live', 'pending') AND due_at <= ?1",
		   now);
	struct ts_error *err = ts_session_finish(&session);
	for (size_t i = 0; !err && i < ts_string_set_size(&log); i++)
		ts_log("%s", ts_string_set_get(&log, i).data);
	*found_ret = ts_string_set_size(&digests);
	return err;
}

/* The last change before the cutoff stays, since a replica that is up to date may name it. */
static struct ts_error *trim_logs(struct ts_replica *replica)
{
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE);
	ts_execute(
		&session,
		"DELETE FROM changes WHERE time < (SELECT max(time) FROM changes WHERE time < ?1)",
		ts_sql_int(session.now - CHANGES_LIFETIME));
	ts_rows_trim_removals(&session);
	return ts_session_finish(&session);
}

static int64_t shorten(int64_t interval, int64_t lifetime)
{
	if (!lifetime || lifetime / 10 >= interval)
		return interval;
	return lifetime / 10 > TS_SECOND ? lifetime / 10 : TS_SECOND;
}

/* False once the replica stops. */
static bool wait_for_work(struct ts_replica *replica, int64_t last, int64_t interval)
{
	TS_HOLD(&replica->lock);
	while (!replica->is_stopping && !replica->has_garbage) {
		struct timespec until =
			ts_timespec(last + shorten(shorten(interval, replica->limits.retention),
						   replica->limits.cache_age));
		if (pthread_cond_clockwait(&replica->changed, &replica->lock, CLOCK_MONOTONIC,
					   &until))
			break;
	}
	replica->has_garbage = false;
	return !replica->is_stopping;
}

void *ts_upkeep_thread(void *argument)
{
	struct ts_replica *replica = argument;
	int64_t review_at = 0;
	for (int64_t interval = TS_SECOND; wait_for_work(replica, ts_now(), interval);) {
		bool found = true, has_lost = false;
		ts_cleanup_error struct ts_error *outage = ts_replica_require_servers(replica);
		interval = TS_SECOND;
		if (outage)
			continue;
		struct ts_error *err = NULL;
		while (found && !err)
			err = expire_some(replica, &found);
		ts_log_error(err);
		/* Its failures show in the status. */
		ts_cleanup_error struct ts_error *failure = ts_objects_collect(replica);
		ts_log_error(ts_objects_recover(replica, &has_lost));
		if (ts_now() >= review_at) {
			ts_log_error(trim_logs(replica));
			review_at = ts_now() + REVIEW_INTERVAL;
		}
		interval = has_lost || failure ? RETRY_INTERVAL : INTERVAL;
	}
	return NULL;
}
