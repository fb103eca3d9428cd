/** @file
 * Tells a daemon that is at work from one that is gone or hangs. */
#ifndef TS_HEALTH_H
#define TS_HEALTH_H

#include "client/service/server.h"

/** Fails unless the daemon answers at all. */
ts_must_check struct ts_error *ts_check_health(struct ts_server *server);

/** The same within a second, to which it lowers ts_patience(). @p rest_until_ret is the time before
 * which the daemon should not be asked again. */
ts_must_check struct ts_error *ts_probe_health(struct ts_server *server, int64_t *rest_until_ret);

/** Until when to rest after a failure that began at @p start. One that took long makes for a long
 * rest, so a program that waits for us never loses much of its time. */
int64_t ts_rest_after(int64_t start);

#endif
