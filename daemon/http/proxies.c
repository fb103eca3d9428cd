#include "daemon/http/proxies.h"

#include <pwd.h>
#include <strings.h>

struct ts_error *ts_find_proxy_users(struct ts_u64_vector *uids)
{
	static const char *const names[] = { "www-data", "nginx",    "haproxy",	 "apache",
					     "http",	 "caddy",    "traefik",	 "envoy",
					     "varnish",	 "lighttpd", "stunnel4", "stunnel" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++) {
		char strings[4096];
		struct passwd entry, *user = NULL;
		getpwnam_r(names[i], &entry, strings, sizeof(strings), &user);
		if (user && !ts_u64_vector_append(uids, user->pw_uid))
			return &ts_enomem;
	}
	return NULL;
}

static enum MHD_Result find_relayed_header(void *is_found,
					   __attribute__((unused)) enum MHD_ValueKind kind,
					   const char *name,
					   __attribute__((unused)) const char *value)
{
	/* Proxies add the first four. Only a browser, which has no unix sockets, sends the rest. */
	static const char *const starts[] = { "Forwarded", "X-Forwarded-", "X-Real-IP",
					      "Via",	   "Origin",	   "Sec-Fetch-Site" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(starts); i++)
		if (strncasecmp(name, starts[i], strlen(starts[i])) == 0)
			*(bool *)is_found = true;
	return MHD_YES;
}

static bool is_network_host(const char *host, const struct ts_string_vector *allowed_hosts)
{
	if (strcasecmp(host, "localhost") == 0)
		return false;
	ts_vector_for_each (allowed, allowed_hosts)
		if (strcasecmp(host, *allowed) == 0)
			return true;
	return strpbrk(host, ".:");
}

const char *ts_proxy_evidence(struct MHD_Connection *connection, const char *version, uid_t uid,
			      const struct ts_u64_vector *proxy_users,
			      const struct ts_string_vector *allowed_hosts)
{
	ts_vector_for_each (user, proxy_users)
		if (*user == uid)
			return "its sender is a web server's user";
	bool has_relayed_header = false;
	MHD_get_connection_values(connection, MHD_HEADER_KIND, find_relayed_header,
				  &has_relayed_header);
	if (has_relayed_header)
		return "it has a proxy's or a browser's header";
	/* By default nginx adds no header and rewrites `Host`, but speaks the old version. */
	if (strcmp(version, MHD_HTTP_VERSION_1_0) == 0)
		return "it is in HTTP/1.0";
	const char *host =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
	return host && is_network_host(host, allowed_hosts) ? "its host is not localhost" : NULL;
}
