/* How much data a space, and all spaces together, may hold. */
#include <inttypes.h>

#include "daemon/store/internal.h"
#include "daemon/store/replica/hooks.h"

static uint64_t left_of(uint64_t limit, uint64_t used)
{
	return limit > used ? limit - used : 0;
}

struct ts_error *ts_quota_read(struct ts_store *store, const char *space, struct ts_quota *ret)
{
	if (store->replica) {
		struct ts_tallies tallies = ts_replica_tallies(store, space);
		*ret = (struct ts_quota){
			left_of(store->settings.data_limit, tallies.own.charged_bytes),
			left_of(store->settings.total_data_limit, tallies.all.charged_bytes),
			tallies.own.largest_file
		};
		return NULL;
	}
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	uint64_t own = ts_query_int(&session, "SELECT data_bytes FROM spaces WHERE space = ?",
				    ts_sql_text(space));
	uint64_t all = ts_query_int(&session, "SELECT sum(data_bytes) FROM spaces");
	*ret = (struct ts_quota){
		.left = left_of(store->settings.data_limit, own),
		.total_left = left_of(store->settings.total_data_limit, all),
		.largest_file = ts_query_int(&session,
					     "SELECT max(size) FROM files WHERE space = ? AND keep",
					     ts_sql_text(space)),
	};
	return ts_session_finish(&session);
}

struct ts_error *ts_quota_require(const struct ts_store *store, const struct ts_quota *quota,
				  uint64_t size)
{
	if (size > quota->left)
		return ts_error_format(TS_ERROR_QUOTA,
				       "the file does not fit the %" PRIu64
				       " bytes that are left of "
				       "your quota of %" PRIu64 "; delete files, send it with "
				       "keep=false, or raise the daemon's --data-limit",
				       quota->left, store->settings.data_limit);
	/* What is left of the total would tell how much the others have stored. */
	if (size > quota->total_left)
		return ts_error_format(
			TS_ERROR_QUOTA,
			"the file does not fit the limit of %" PRIu64 " bytes for all "
			"spaces; delete files, send it with keep=false, or raise the "
			"daemon's --total-data-limit",
			store->settings.total_data_limit);
	return NULL;
}

struct ts_error *ts_quota_admit(struct ts_store *store, const char *space, const char *digest,
				uint64_t size)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	bool is_paid_for = ts_query_int(
		&session, "SELECT 1 FROM files WHERE digest = ? AND space = ? AND keep",
		ts_sql_text(digest), ts_sql_text(space));
	struct ts_quota quota;
	struct ts_error *err;
	if ((err = ts_session_finish(&session)) || is_paid_for ||
	    (err = ts_quota_read(store, space, &quota)))
		return err;
	return ts_quota_require(store, &quota, size > TS_LEAST_CHARGE ? size : TS_LEAST_CHARGE);
}
