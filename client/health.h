/** @file
 * Tells a daemon that is at work from one that is gone or hangs. */
#ifndef TS_HEALTH_H
#define TS_HEALTH_H

#include "client/server.h"

/** Fails unless the daemon answers at all. */
ts_must_check static inline struct ts_error *ts_check_health(struct ts_server *server)
{
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_request request = { .method = "GET", .target = "/healthz" };
	ts_cleanup_error struct ts_error *err = ts_server_send(server, &request, &response);
	return response.status ? NULL : ts_steal(err);
}

#endif
