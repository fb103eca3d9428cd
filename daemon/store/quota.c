/* How much data a space, and all spaces together, may hold. */
#include <inttypes.h>

#include "daemon/store/internal.h"
#include "daemon/store/replica/hooks.h"

static uint64_t left_of(uint64_t limit, uint64_t used)
{
	return limit > used ? limit - used : 0;
}

struct usage {
	uint64_t own, shared, all, largest_file;
};

static uint64_t data_bytes_of(struct ts_session *session, const char *space)
{
	return ts_query_int(session, "SELECT data_bytes FROM spaces WHERE space = ?",
			    ts_sql_text(space));
}

static struct ts_error *read_usage(struct ts_store *store, const char *space, struct usage *ret)
{
	if (store->replica) {
		struct ts_tallies tallies = ts_replica_tallies(store, space);
		*ret = (struct usage){ tallies.own.charged_bytes, tallies.shared.charged_bytes,
				       tallies.all.charged_bytes, tallies.own.largest_file };
		return NULL;
	}
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	ret->own = data_bytes_of(&session, space);
	ret->shared = data_bytes_of(&session, TS_SHARED_SPACE);
	ret->all = ts_query_int(&session, "SELECT sum(data_bytes) FROM spaces");
	ret->largest_file =
		ts_query_int(&session, "SELECT max(size) FROM files WHERE space = ? AND keep",
			     ts_sql_text(space));
	return ts_session_finish(&session);
}

/* The part of @p capacity that only the shared space may fill, so that users' uploads cannot stop
 * those of a build farm. */
static uint64_t shared_reserve(const struct ts_store *store, uint64_t capacity)
{
	uint64_t quota = store->settings.data_limit;
	return quota < capacity / 2 ? quota : capacity / 2;
}

static uint64_t left_for_users(const struct ts_store *store, const struct usage *usage,
			       uint64_t capacity)
{
	return left_of(capacity,
		       usage->all + left_of(shared_reserve(store, capacity), usage->shared));
}

struct ts_error *ts_quota_read(struct ts_store *store, const char *space, struct ts_quota *ret)
{
	struct usage usage;
	uint64_t total = store->settings.total_data_limit, disk = INT64_MAX;
	struct ts_error *err = read_usage(store, space, &usage);
	if (err || (!store->replica && (err = ts_disk_room_for_data(store, &disk))))
		return err;
	uint64_t capacity = usage.all + disk < total ? usage.all + disk : total;
	*ret = (struct ts_quota){ .left = left_of(store->settings.data_limit, usage.own),
				  .reserved = shared_reserve(store, capacity),
				  .largest_file = usage.largest_file };
	if (strcmp(space, TS_SHARED_SPACE) != 0) {
		ret->total_left = left_for_users(store, &usage, total);
		ret->disk_left = left_for_users(store, &usage, usage.all + disk);
		return NULL;
	}
	/* The others may be over their part, from before the limit was lowered. */
	uint64_t reserved = left_of(shared_reserve(store, total), usage.own);
	ret->total_left = left_of(total, usage.all) > reserved ? total - usage.all : reserved;
	ret->disk_left = disk;
	return NULL;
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
			"the file does not fit the limit of %" PRIu64 " bytes for all spaces, of "
			"which %" PRIu64 " are for the shared space; delete files, send it with "
			"keep=false, or raise the daemon's --total-data-limit",
			store->settings.total_data_limit,
			shared_reserve(store, store->settings.total_data_limit));
	if (size > quota->disk_left)
		return ts_error_format(
			TS_ERROR_NO_SPACE,
			"the disk of the state folder is too full to keep the file, since its last "
			"room is for jobs, the shared space and other programs; delete files, send "
			"it with keep=false, or give the daemon more room");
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
