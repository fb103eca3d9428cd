/** @file
 * Keeps foreign web pages from driving the daemon through a visitor's browser. */
#ifndef TS_ORIGIN_H
#define TS_ORIGIN_H

#include "daemon/http/listener.h"
#include "daemon/resolve/resolver.h"

/** Whether @p origin, less its scheme, is one of @p hosts. */
bool ts_origin_is_among(const char *origin, const struct ts_string_vector *hosts);

/** Check a request's `Host`, which may be NULL, against the names that the daemon has. */
ts_must_check struct ts_error *ts_check_host(const char *host, const struct ts_listener *listener,
					     const struct ts_string_vector *allowed_hosts);
/** Check a request's `Host` and `Origin`; either may be NULL. @p allowed_hosts holds NAME or
 * NAME:PORT, as a browser spells the address of a proxy before the daemon. */
ts_must_check struct ts_error *ts_check_origin(const char *host, const char *origin,
					       const struct ts_listener *listener,
					       const struct ts_string_vector *allowed_hosts);

#endif
