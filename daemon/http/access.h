/** @file
 * Who is calling, and whether they may. */
#ifndef TS_ACCESS_H
#define TS_ACCESS_H

#include <microhttpd.h>

#include "daemon/http/listener.h"
#include "daemon/job/request.h"

/** On a unix socket the caller is a uid. On TCP it is the anonymous publisher, once `Host` and
 * `Origin` show that no foreign web page is behind the request. */
ts_must_check struct ts_error *ts_identify_caller(struct MHD_Connection *connection,
						  const struct ts_listener *listener,
						  const struct ts_string_vector *allowed_hosts,
						  struct ts_caller *ret);

#endif
