/** @file
 * Who is calling, and whether they may. Thread-safe. */
#ifndef TS_ACCESS_H
#define TS_ACCESS_H

#include <microhttpd.h>

#include "daemon/http/links.h"
#include "daemon/http/listener.h"
#include "daemon/http/routes.h"
#include "daemon/http/server.h"

/** The name of every caller on TCP who has no token. */
#define TS_ANONYMOUS "anonymous"

/** Zeroed but for the settings, it knows no token and no link. */
struct ts_access {
	const struct ts_server_settings *settings;
	pthread_mutex_t tokens_lock;
	struct ts_tokens tokens;
	struct ts_links links;
};

void ts_access_deinit(struct ts_access *access);

/** Read the token file, if there is one. After an error the former tokens still hold. */
ts_must_check struct ts_error *ts_access_load(struct ts_access *access);

/** Check `Host` and `Origin`, then name the caller and see that they may call @p route. Without a
 * route they must still be known, so that strangers learn nothing. A public route's caller stays
 * nameless. */
ts_must_check struct ts_error *ts_access_check(struct ts_access *access,
					       struct MHD_Connection *connection,
					       const struct ts_listener *listener,
					       const struct ts_route *route, struct ts_caller *ret);

#endif
