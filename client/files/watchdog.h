/** @file
 * A second process that finishes an upload if this one is killed. perf kills an addr2line that is
 * silent for a second, and the next one would begin the same upload again, for ever. */
#ifndef TS_WATCHDOG_H
#define TS_WATCHDOG_H

#include <sys/types.h>

/** Set the first members, and zero the rest. */
struct ts_watchdog {
	/** Runs in that process, which has closed every descriptor but `lock`. */
	void (*finish)(struct ts_watchdog *watchdog);
	void *context;
	int lock; /* From ts_upload_lock_take(). Without one, no process is started. */

	pid_t pid;
	int pipe; /* Its end tells the watchdog that this process has gone. */
};

/** Start the process, unless it runs or cannot be had. It calls `finish` if this one ends before
 * ts_watchdog_stop(). Accepts NULL. */
void ts_watchdog_start(struct ts_watchdog *watchdog);
void ts_watchdog_stop(struct ts_watchdog *watchdog);

#endif
