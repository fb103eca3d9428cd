#include "daemon/store/quota.h"

#include <inttypes.h>
#include <sys/param.h>

static uint64_t left_of(uint64_t limit, uint64_t used)
{
	return limit > used ? limit - used : 0;
}

struct usage {
	uint64_t own, shared, all, largest_file;
};

static struct usage read_usage(struct ts_session *session, const char *space)
{
	struct ts_query *row = ts_query(session,
					"SELECT (SELECT data_bytes FROM spaces WHERE space = ?1), "
					"(SELECT data_bytes FROM spaces WHERE space = 'shared'), "
					"(SELECT sum(data_bytes) FROM spaces), "
					"(SELECT max(size) FROM files WHERE space = ?1 AND keep)",
					ts_sql_text(space));
	if (!ts_next_row(session, row))
		return (struct usage){ 0 };
	return (struct usage){ ts_column_int(row, 0), ts_column_int(row, 1), ts_column_int(row, 2),
			       ts_column_int(row, 3) };
}

/* The part of @p capacity that only the shared space may fill, so that users' uploads cannot stop
 * those of a build farm. */
static uint64_t shared_reserve(const struct ts_limits *limits, uint64_t capacity)
{
	return MIN(limits->data_limit, capacity / 2);
}

static uint64_t left_for_users(const struct ts_limits *limits, const struct usage *usage,
			       uint64_t capacity)
{
	return left_of(capacity,
		       usage->all + left_of(shared_reserve(limits, capacity), usage->shared));
}

struct ts_quota ts_quota_read(struct ts_session *session, const struct ts_limits *limits,
			      uint64_t disk, const char *space)
{
	struct usage usage = read_usage(session, space);
	uint64_t total = limits->total_data_limit, capacity = MIN(usage.all + disk, total);
	struct ts_quota quota = { .limits = *limits,
				  .left = left_of(limits->data_limit, usage.own),
				  .left_for_guests =
					  left_of(shared_reserve(limits, capacity) / 2, usage.own),
				  .largest_file = usage.largest_file };
	if (strcmp(space, TS_SHARED_SPACE) != 0) {
		quota.total_left = left_for_users(limits, &usage, total);
		quota.disk_left = left_for_users(limits, &usage, usage.all + disk);
		return quota;
	}
	/* The others may be over their part, from before the limit was lowered. */
	uint64_t reserved = left_of(shared_reserve(limits, total), usage.own);
	quota.total_left = left_of(total, usage.all) > reserved ? total - usage.all : reserved;
	quota.disk_left = disk;
	return quota;
}

struct ts_error *ts_quota_require(const struct ts_quota *quota, uint64_t size)
{
	if (size > quota->left)
		return ts_error_format(
			TS_ERROR_QUOTA,
			"the file does not fit the %" PRIu64 " bytes that are left of "
			"your quota of %" PRIu64 " bytes; delete files, send it with "
			"keep=false, or raise the daemon's --data-limit",
			quota->left, quota->limits.data_limit);
	/* What is left of the total would tell how much the others have stored. */
	if (size > quota->total_left)
		return ts_error_format(
			TS_ERROR_QUOTA,
			"the file does not fit the limit of %" PRIu64 " bytes for all spaces, of "
			"which %" PRIu64 " bytes are for the shared space; delete files, send it "
			"with keep=false, or raise the daemon's --total-data-limit",
			quota->limits.total_data_limit,
			shared_reserve(&quota->limits, quota->limits.total_data_limit));
	if (size > quota->disk_left)
		return ts_error_format(
			TS_ERROR_NO_SPACE,
			"the disk of the state folder is too full to keep the file, since its last "
			"room is for jobs, the shared space and other programs; delete files, send "
			"it with keep=false, or give the daemon more room");
	return NULL;
}

void ts_quota_admit(struct ts_session *session, const struct ts_limits *limits, uint64_t disk,
		    const struct ts_new_row *row)
{
	const char *space = row->file->space;
	if (ts_query_int(session,
			 "SELECT 1 FROM files WHERE digest = ?1 AND space = ?2 AND keep AND (type "
			 "= ?3 OR id = ?4)",
			 ts_sql_text(row->digest.text), ts_sql_text(space),
			 ts_sql_text(row->file->type), ts_sql_int(row->id)))
		return;
	struct ts_quota quota = ts_quota_read(session, limits, disk, space);
	if (row->file->is_guest && row->size > quota.left_for_guests)
		ts_session_fail(
			session,
			ts_error_format(TS_ERROR_QUOTA,
					"the rest of the shared space's room is for publish "
					"tokens; use one, or send the file with keep=false"));
	ts_session_fail(session, ts_quota_require(&quota, ts_rows_charge(row)));
}
