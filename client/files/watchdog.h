/** @file
 * A second process that finishes an upload if this one is killed. perf kills an addr2line that is
 * silent for a second, and the next one would begin the same upload again, for ever. */
#ifndef TS_WATCHDOG_H
#define TS_WATCHDOG_H

#include <stdbool.h>
#include <sys/types.h>

/** For a forked process: leave the session, and keep none of the parent's pipes, so as neither to
 * hold them open nor to add a late reply. @p input becomes stdin, and @p kept the only descriptor
 * after stderr. Either may be -1. */
bool ts_detach(int input, int kept);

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
