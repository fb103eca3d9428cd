/* The clock by which a single daemon dates its rows. It advances with the machine's uptime, so a
 * date that is set wrongly neither ages data nor reorders the cache. Replicas compare times with
 * one another, and use the date. */
#include <fcntl.h>

#include "common/clock.h"
#include "daemon/store/internal.h"

/* A move into a bucket that is resumed must find the times that it has written there. */
#define LEAST_SHIFT INT64_C(60000000)

/* A process has one store. Both are set before its threads start. */
static bool follows_uptime;
static int64_t time_at_boot;

static int64_t date(void)
{
	return ts_read_clock(CLOCK_REALTIME) / 1000;
}

static int64_t uptime(void)
{
	return ts_read_clock(CLOCK_BOOTTIME) / 1000;
}

int64_t ts_sql_now(void)
{
	return follows_uptime ? time_at_boot + uptime() : date();
}

struct boot_id {
	char text[40];
};

/* NULL where /proc/sys is hidden. The time between two runs then does not count. */
static const char *read_boot_id(struct boot_id *id)
{
	*id = (struct boot_id){ 0 };
	ts_cleanup_close int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, id->text, sizeof(id->text) - 1) > 0 ? id->text : NULL;
}

struct ts_error *ts_clock_resume(struct ts_database *catalog)
{
	struct boot_id id;
	int64_t now = uptime();
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_READ);
	/* After a power cut, rows may be later than the last reading. */
	int64_t time = ts_query_int(
		&session,
		"SELECT max(time + iif(boot_id = ?, max(? - uptime, 0), 0), "
		"(SELECT coalesce(max(kept_at), 0) FROM files WHERE keep), "
		"(SELECT coalesce(max(used_at), 0) FROM files WHERE NOT keep)) FROM clock",
		ts_sql_text(read_boot_id(&id)), ts_sql_int(now));
	time_at_boot = time - now;
	follows_uptime = true;
	return ts_session_finish(&session);
}

static void write_reading(struct ts_session *session, int64_t time, const char *boot_id)
{
	ts_execute(session, "UPDATE clock SET time = ?, boot_id = ?, uptime = ?", ts_sql_int(time),
		   ts_sql_text(boot_id), ts_sql_int(uptime()));
}

struct ts_error *ts_clock_save(struct ts_database *catalog)
{
	if (!follows_uptime)
		return NULL;
	struct boot_id id;
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_WRITE);
	write_reading(&session, ts_sql_now(), read_boot_id(&id));
	return ts_session_finish(&session);
}

struct ts_error *ts_clock_change_to_date(struct ts_database *catalog)
{
	int64_t shift = date() - ts_sql_now();
	follows_uptime = false;
	if (llabs(shift) < LEAST_SHIFT)
		return NULL;
	struct boot_id id;
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_WRITE_DURABLY);
	ts_execute(&session,
		   "UPDATE files SET since = since + ?1, stored_at = stored_at + ?1, "
		   "used_at = used_at + ?1, kept_at = kept_at + ?1",
		   ts_sql_int(shift));
	write_reading(&session, date(), read_boot_id(&id));
	return ts_session_finish(&session);
}

struct ts_error *ts_clock_clamp_cache(struct ts_database *cache)
{
	struct ts_session session = ts_session_begin(cache, TS_SESSION_WRITE);
	struct ts_sql_value now = ts_sql_int(ts_sql_now());
	ts_execute(&session, "UPDATE indexes SET used_at = ?1 WHERE used_at > ?1", now);
	ts_execute(&session, "UPDATE results SET used_at = ?1 WHERE used_at > ?1", now);
	ts_execute(&session, "DELETE FROM failures WHERE failed_at > ?", now);
	return ts_session_finish(&session);
}
