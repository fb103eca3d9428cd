#include "daemon/http/origin.h"

#include <arpa/inet.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <strings.h>

struct host_name {
	char text[NI_MAXHOST];
};

/* Without the port, the brackets of an IPv6 address and the dot that may end a DNS name. */
static struct host_name name_of(const char *authority)
{
	struct host_name name;
	bool bracketed = *authority == '[';
	struct ts_text text = { authority + bracketed,
				strcspn(authority + bracketed, bracketed ? "]" : ":") };
	ts_text_cut_suffix(&text, TS_TEXT("."));
	snprintf(name.text, sizeof(name.text), "%.*s", TS_TEXT_ARGS(text));
	return name;
}

/* A page can have its own name resolve to this machine, but it cannot choose the name that the
 * browser sends. So only addresses and known names pass. */
static bool is_own_host(const char *host, const struct ts_listener *listener,
			const struct ts_string_vector *allowed_hosts)
{
	struct host_name name = name_of(host);
	struct in6_addr address;
	if (inet_pton(*host == '[' ? AF_INET6 : AF_INET, name.text, &address) == 1 ||
	    strcasecmp(name.text, "localhost") == 0 ||
	    (listener->host && strcasecmp(name.text, listener->host) == 0))
		return true;
	ts_vector_for_each (allowed, allowed_hosts) {
		struct host_name allowed_name = name_of(*allowed);
		if (strcasecmp(name.text, allowed_name.text) == 0)
			return true;
	}
	char machine[HOST_NAME_MAX + 1] = "";
	return gethostname(machine, sizeof(machine) - 1) == 0 &&
	       strcasecmp(name.text, machine) == 0;
}

static bool has_authority(const char *origin, const char *authority)
{
	const char *separator = strstr(origin, "://");
	return separator && strcasecmp(separator + strlen("://"), authority) == 0;
}

bool ts_origin_is_among(const char *origin, const struct ts_string_vector *hosts)
{
	ts_vector_for_each (host, hosts)
		if (has_authority(origin, *host))
			return true;
	return false;
}

struct ts_error *ts_check_host(const char *host, const struct ts_listener *listener,
			       const struct ts_string_vector *allowed_hosts)
{
	if (!host || is_own_host(host, listener, allowed_hosts))
		return NULL;
	return ts_error_format(
		TS_ERROR_FORBIDDEN,
		"the daemon does not answer to the host %.200s; name it with --allow-host", host);
}

struct ts_error *ts_check_origin(const char *host, const char *origin,
				 const struct ts_listener *listener,
				 const struct ts_string_vector *allowed_hosts)
{
	/* On a unix socket `Host` means nothing, unless a proxy has let a browser in. */
	struct ts_error *err =
		listener->host || origin ? ts_check_host(host, listener, allowed_hosts) : NULL;
	/* A proxy may have rewritten `Host`. Another port is another site, so the match is exact.
	 */
	if (err || !origin || (host && has_authority(origin, host)) ||
	    ts_origin_is_among(origin, allowed_hosts))
		return err;
	return ts_error_format(TS_ERROR_FORBIDDEN,
			       "pages from %.200s may not call this route; name the daemon's proxy "
			       "with --allow-host, or a profiler with --allow-origin",
			       origin);
}
