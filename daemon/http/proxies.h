/** @file
 * Tells a proxy on a unix socket from a user there. Its uid says nothing about who is calling. */
#ifndef TS_PROXIES_H
#define TS_PROXIES_H

#include <microhttpd.h>

#include "daemon/resolve/resolver.h"

/** Append the uids under which this machine's packages run web servers and proxies. */
ts_must_check struct ts_error *ts_find_proxy_users(struct ts_u64_vector *uids);

/** What shows that a request on a unix socket came through a proxy, in words; NULL if nothing. */
const char *ts_proxy_evidence(struct MHD_Connection *connection, const char *version, uid_t uid,
			      const struct ts_u64_vector *proxy_users,
			      const struct ts_string_vector *allowed_hosts);

#endif
