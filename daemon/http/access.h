/** @file
 * Who is calling, and whether they may. Thread-safe. */
#ifndef TS_ACCESS_H
#define TS_ACCESS_H

#include <microhttpd.h>

#include "daemon/http/connections.h"
#include "daemon/http/guesses.h"
#include "daemon/http/links.h"
#include "daemon/http/listener.h"
#include "daemon/http/router.h"
#include "daemon/http/server.h"

/** Zeroed but for the settings, it knows no token and no link. */
struct ts_access {
	const struct ts_server_settings *settings;
	pthread_mutex_t tokens_lock;
	struct ts_tokens tokens;
	struct ts_links links;
	struct ts_guesses guesses;
	struct ts_u64_vector proxy_users;
};

void ts_access_deinit(struct ts_access *access);

/** Read the token file, if there is one. After an error, only those of the former tokens hold that
 * it still lists. */
ts_must_check struct ts_error *ts_access_load(struct ts_access *access);

/** A request as far as its headers, and where it came from. */
struct ts_request_head {
	struct MHD_Connection *http;
	const struct ts_connection *connection;
	const struct ts_listener *listener;
	const char *version;
	const char *cors_origin; /* From ts_cors_origin(). */
};

/** Check `Host` and `Origin`. */
ts_must_check struct ts_error *ts_access_check_origin(const struct ts_access *access,
						      const struct ts_request_head *head);
/** Name the caller and see that they may call @p route. Without a route they must still be known,
 * so that the unauthenticated learn nothing. A public route's caller stays nameless. A wrong token
 * may make this wait. */
ts_must_check struct ts_error *ts_access_check(struct ts_access *access,
					       const struct ts_request_head *head,
					       const struct ts_route *route, struct ts_caller *ret);

#endif
