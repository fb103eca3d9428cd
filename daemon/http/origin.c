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

/* A proxy may have rewritten `Host`. Another port is another site, so the match is exact. */
static bool is_own_origin(const char *origin, const char *host,
			  const struct ts_string_vector *allowed_hosts)
{
	const char *authority = strstr(origin, "://");
	if (!authority)
		return false;
	authority += strlen("://");
	ts_vector_for_each (allowed, allowed_hosts)
		if (strcasecmp(authority, *allowed) == 0)
			return true;
	return host && strcasecmp(authority, host) == 0;
}

struct ts_error *ts_check_origin(const char *host, const char *origin,
				 const struct ts_listener *listener,
				 const struct ts_string_vector *allowed_hosts)
{
	/* On a unix socket `Host` means nothing, unless a proxy has let a browser in. */
	if (host && (listener->host || origin) && !is_own_host(host, listener, allowed_hosts))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "the daemon does not answer to the host %.200s; name it "
				       "with --allow-host",
				       host);
	if (origin && !is_own_origin(origin, host, allowed_hosts))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "pages from %.200s may not call the daemon; if that is its "
				       "proxy, name it with --allow-host",
				       origin);
	return NULL;
}
