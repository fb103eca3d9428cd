/* The clock by which the state folder's rows are dated. It advances with the machine's uptime, so a
 * date that is set wrongly neither ages data nor reorders the cache. */
#include <fcntl.h>

#include "common/clock.h"
#include "daemon/store/internal.h"

static int64_t uptime(void)
{
	return ts_read_clock(CLOCK_BOOTTIME) / 1000;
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
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_READ);
	/* After a power cut, rows may be later than the last reading. */
	int64_t time = ts_query_int(
		&session,
		"SELECT max(time + iif(boot_id = ?, max(? - uptime, 0), 0), "
		"(SELECT coalesce(max(kept_at), 0) FROM files WHERE keep), "
		"(SELECT coalesce(max(used_at), 0) FROM files WHERE NOT keep)) FROM clock",
		ts_sql_text(read_boot_id(&id)), ts_sql_int(uptime()));
	ts_set_local_time(time);
	return ts_session_finish(&session);
}

struct ts_error *ts_clock_save(struct ts_database *catalog)
{
	struct boot_id id;
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_WRITE);
	ts_execute(&session, "UPDATE clock SET time = ?, boot_id = ?, uptime = ?",
		   ts_sql_int(session.now), ts_sql_text(read_boot_id(&id)), ts_sql_int(uptime()));
	return ts_session_finish(&session);
}

struct ts_error *ts_clock_clamp_cache(struct ts_database *cache)
{
	struct ts_session session = ts_session_begin(cache, TS_SESSION_WRITE);
	struct ts_sql_value now = ts_sql_int(ts_local_time());
	ts_execute(&session, "UPDATE indexes SET used_at = ?1 WHERE used_at > ?1", now);
	ts_execute(&session, "UPDATE results SET used_at = ?1 WHERE used_at > ?1", now);
	ts_execute(&session, "DELETE FROM failures WHERE failed_at > ?", now);
	return ts_session_finish(&session);
}
