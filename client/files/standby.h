/** @file
 * A second process that finishes an upload if this one is killed. perf kills an addr2line that is
 * silent for a second, and the next one would begin the same upload again, for ever. */
#ifndef TS_STANDBY_H
#define TS_STANDBY_H

#include "client/client.h"

/** Set the first members, and zero the rest. */
struct ts_standby {
	struct ts_client *client;
	const char *path;
	int turn; /* From ts_upload_turn_take(). It passes to the standby, which needs one. */

	pid_t pid;
	int lifeline; /* Its end tells the standby that this process has gone. */
};

/** Start the process, unless it runs or cannot be had. Should this one end before
 * ts_standby_dismiss(), it sends the file and its companions, and has them indexed. */
void ts_standby_start(struct ts_standby *standby);
void ts_standby_dismiss(struct ts_standby *standby);

#endif
