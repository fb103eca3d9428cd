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
	ts_cleanup(ts_buffer_deinit) struct ts_buffer log = { 0 };
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	struct ts_limits limits = ts_limits_read(&session);
	struct ts_sql_value now = ts_sql_int(session.now);
	*found_ret = ts_rows_expire(&session, limits.retention, &digests, &log);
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
	*found_ret |= ts_string_set_size(&digests) > 0;
	struct ts_error *err = ts_session_finish(&session);
	if (!err)
		ts_log_expiry(&log);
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

int64_t ts_replica_upkeep(struct ts_store *store)
{
	struct ts_replica *replica = store->replica;
	ts_cleanup_error struct ts_error *outage = ts_replica_require_servers(replica);
	if (outage)
		return TS_SECOND;
	bool found = true, has_lost = false;
	struct ts_error *err = NULL;
	while (found && !err)
		err = expire_some(replica, &found);
	ts_log_error(err);
	/* Its failures show in the status. */
	ts_cleanup_error struct ts_error *failure = ts_objects_collect(replica);
	ts_log_error(ts_objects_recover(replica, &has_lost));
	if (ts_now() >= replica->review_at) {
		ts_log_error(trim_logs(replica));
		replica->review_at = ts_now() + REVIEW_INTERVAL;
	}
	struct ts_limits limits = ts_limits_recall(replica);
	int64_t longest = has_lost || failure ? RETRY_INTERVAL : INTERVAL;
	return ts_interval_for(limits.cache_age, ts_interval_for(limits.retention, longest));
}
