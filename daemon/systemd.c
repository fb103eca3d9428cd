#include "daemon/systemd.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "common/clock.h"

enum {
	NANOSECONDS_PER_MICROSECOND = 1000,
	/* So that one late check does not end the daemon. */
	REPORTS_PER_TIMEOUT = 4,
};

size_t ts_systemd_sockets(int *first_ret)
{
	int count = sd_listen_fds(true);
	*first_ret = SD_LISTEN_FDS_START;
	return count > 0 ? count : 0;
}

char *ts_systemd_state_folder(void)
{
	const char *folders = getenv("STATE_DIRECTORY");
	return folders && *folders ? strndup(folders, strcspn(folders, ":")) : NULL;
}

int64_t ts_systemd_watchdog_period(void)
{
	uint64_t timeout;
	if (sd_watchdog_enabled(false, &timeout) <= 0 || timeout > INT64_MAX / TS_MILLISECOND)
		return 0;
	return (int64_t)timeout * NANOSECONDS_PER_MICROSECOND / REPORTS_PER_TIMEOUT;
}
