/* Connects to the two servers, and makes sure that they belong together. With another store's
 * database every file would seem to be missing, and with another bucket lost. */
#include <inttypes.h>

#include "common/scan.h"
#include "daemon/store/replica/internal.h"

#define FORMAT_NAME "format"

static const char *const first_lines[] = { [TS_FORMAT_1] = "tracesym bucket 1",
					   [TS_FORMAT_1_TO_2] = "tracesym bucket 1 to 2",
					   [TS_FORMAT_2] = "tracesym bucket 2" };

struct ts_error *ts_replica_create(const struct ts_store_settings *settings,
				   struct ts_replica **ret)
{
	ts_cleanup(ts_replica_destroyp) struct ts_replica *replica = malloc(sizeof(*replica));
	if (!replica)
		return &ts_enomem;
	*replica = (struct ts_replica){ .settings = settings,
					.sync_lock = PTHREAD_MUTEX_INITIALIZER,
					.lock = PTHREAD_MUTEX_INITIALIZER,
					.limits = settings->limits };
	struct ts_error *err = ts_postgres_create(settings->database, settings->database_timeout,
						  &replica->database);
	if (!err && settings->object_store)
		err = ts_s3_create(settings->object_store, settings->object_store_timeout,
				   &replica->s3);
	if (!err)
		*ret = ts_steal(replica);
	return err;
}

void ts_replica_stop(struct ts_replica *replica)
{
	ts_s3_stop(replica->s3);
	ts_postgres_stop(replica->database);
}

void ts_replica_destroy(struct ts_replica *replica)
{
	if (!replica)
		return;
	ts_database_destroy(replica->cache);
	ts_database_destroy(replica->database);
	ts_s3_destroy(replica->s3);
	free(replica);
}

struct ts_error *ts_replica_connect(struct ts_replica *replica, bool migrates, bool *refused_ret)
{
	struct ts_error *err = ts_postgres_connect(replica->database, migrates, refused_ret);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	replica->database_id = ts_query_int(&session, "SELECT id FROM store");
	return ts_session_finish(&session);
}

struct ts_error *ts_format_read(struct ts_replica *replica, enum ts_s3_retries retries)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	struct ts_error *err = ts_s3_get_text(replica->s3, FORMAT_NAME, retries, &body);
	if (err && err->code == TS_ERROR_NOT_FOUND)
		replica->format = TS_FORMAT_ABSENT;
	if (err)
		return ts_error_unless(err, TS_ERROR_NOT_FOUND);
	struct ts_text rest = ts_buffer_view(&body), first = ts_text_next_line(&rest),
		       second = ts_text_next_line(&rest);
	enum ts_bucket_format format = TS_FORMAT_1;
	while (format < TS_FORMAT_UNKNOWN && !ts_text_equal(first, ts_text_of(first_lines[format])))
		format++;
	uint64_t id = 0;
	if (format != TS_FORMAT_1 &&
	    (!ts_scan(&second, TS_TEXT("store ")) || !ts_parse_decimal(second, &id)))
		format = TS_FORMAT_UNKNOWN;
	replica->bucket_id = (int64_t)id;
	replica->format = format;
	return NULL;
}

struct ts_error *ts_format_write(struct ts_replica *replica, enum ts_bucket_format format)
{
	char body[80];
	int64_t id = replica->database_id;
	snprintf(body, sizeof(body), "%s\nstore %" PRId64 "\n", first_lines[format], id);
	struct ts_error *err =
		ts_s3_put_text(replica->s3, FORMAT_NAME, TS_S3_RETRY, ts_text_of(body));
	if (!err) {
		replica->bucket_id = id;
		replica->format = format;
	}
	return err;
}

/* A store that is starting may deny an object that it has, so a new bucket must also list none. */
struct ts_error *ts_format_claim(struct ts_replica *replica, enum ts_s3_retries retries)
{
	struct ts_error *err = ts_format_read(replica, retries);
	if (err || replica->format != TS_FORMAT_ABSENT)
		return err;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	bool is_used = ts_query_int(&session, "SELECT 1 FROM objects LIMIT 1"), has_format = false;
	if (!(err = ts_session_finish(&session)) && !is_used)
		err = ts_s3_has_prefix(replica->s3, TS_FILES_FOLDER, retries, &is_used);
	if (!err && !(err = ts_s3_has_prefix(replica->s3, FORMAT_NAME, retries, &has_format)) &&
	    !is_used && !has_format && replica->database_id)
		err = ts_format_write(replica, TS_FORMAT_2);
	/* Another replica may have written the format, and taken a file, since it was read. */
	else if (!err && (is_used || has_format))
		err = ts_format_read(replica, retries);
	if (err || (replica->format == TS_FORMAT_ABSENT && (has_format || !is_used)))
		replica->format = TS_FORMAT_UNREAD;
	return err;
}

struct ts_error *ts_format_check(const struct ts_replica *replica)
{
	enum ts_bucket_format format = replica->format;
	int64_t database_id = replica->database_id, bucket_id = replica->bucket_id;
	const char *fault = NULL;
	if (format == TS_FORMAT_UNKNOWN)
		fault = "has a format that this tracesymd does not know; upgrade it, or give "
			"another prefix";
	else if (format == TS_FORMAT_ABSENT)
		fault = "has no object `" FORMAT_NAME "`, so it is not the bucket of this "
			"database; check --object-store";
	else if (format != TS_FORMAT_UNREAD && database_id && bucket_id && database_id != bucket_id)
		fault = "belongs to another database; check --database, restore it, or give "
			"another prefix";
	else if (format == TS_FORMAT_1 || format == TS_FORMAT_1_TO_2)
		fault = "has the format of tracesym 0.1.0; stop all replicas, and run tracesymd "
			"once with the same flags and --migrate";
	return fault ? ts_error_format(TS_ERROR_UNAVAILABLE, "%s %s",
				       replica->settings->object_store, fault)
		     : NULL;
}

struct ts_error *ts_replica_require_servers(const struct ts_replica *replica)
{
	if (!replica->database_id || !ts_postgres_state(replica->database).up)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the database is down; try again");
	if (replica->format == TS_FORMAT_UNREAD || !ts_s3_state(replica->s3).answers)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the object store is down; try again");
	return ts_format_check(replica);
}

void ts_replica_wake_upkeep(struct ts_replica *replica)
{
	if (replica->upkeep)
		ts_housekeeper_wake(replica->upkeep, 0);
}
