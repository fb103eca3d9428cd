/** @file
 * Tells a daemon that is at work from one that is gone or hangs. Asking one that may be down
 * lowers ts_timeouts() to a second. */
#ifndef TS_HEALTH_H
#define TS_HEALTH_H

#include "client/service/server.h"

/** Fails unless the daemon answers at all. */
ts_must_check struct ts_error *ts_check_health(struct ts_server_handle *server);

/** What a filter or a drop-in, which must go on without the daemon, knows of it. Set `server`, and
 * zero the rest. */
struct ts_health {
	struct ts_server_handle *server;
	bool is_down;
	int64_t rest_until; /* It should not be asked before then. */
};

/** Call this before a request. If the daemon was down, it fails unless that answers now. */
ts_must_check struct ts_error *ts_health_admit(struct ts_health *health);
/** Whether to repeat a request whose @p attempt, from 1, ended in @p err, which may be NULL. A
 * daemon that was only slow, or has been started again, gets another chance if it answers now. */
bool ts_health_may_retry(struct ts_health *health, const struct ts_error *err, int attempt);

/** Until when to rest after a failure that began at @p start. One that took long makes for a long
 * rest, so a program that waits for us never loses much of its time. */
int64_t ts_rest_after(int64_t start);

#endif
