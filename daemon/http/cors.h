/** @file
 * Lets pages from origins that the administrator named, such as the Firefox Profiler, ask for
 * names. They reach one route, which neither stores, lists nor deletes. */
#ifndef TS_CORS_H
#define TS_CORS_H

#include <microhttpd.h>

#include "daemon/http/listener.h"
#include "daemon/http/server.h"

#define TS_CORS_PATH "/symbolicate/v5"

/** The request's `Origin` if its page may read the reply, else NULL. */
const char *ts_cors_origin(struct MHD_Connection *connection, const char *path,
			   const struct ts_listener *listener,
			   const struct ts_server_settings *settings);
/** Tell the browser that @p origin may read @p response. */
void ts_cors_add_headers(struct MHD_Response *response, const char *origin, bool is_preflight);

#endif
