#include "daemon/http/access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <strings.h>

static struct ts_error *identify_peer(struct MHD_Connection *connection, struct ts_caller *ret)
{
	int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	struct ucred peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return ts_error_errno(errno, "cannot identify the caller");
	snprintf(ret->name, sizeof(ret->name), "uid:%u", peer.uid);
	memcpy(ret->space, ret->name, sizeof(ret->space));
	return NULL;
}

/* A page can have its own name resolve to this machine, but it cannot choose the name that the
 * browser sends. So only addresses and known names pass. */
static bool is_own_host(const char *header, const struct ts_listener *listener,
			const struct ts_string_vector *allowed_hosts)
{
	char name[NI_MAXHOST], machine[HOST_NAME_MAX + 1] = "";
	struct in6_addr address;
	bool bracketed = *header == '[';
	snprintf(name, sizeof(name), "%.*s",
		 (int)strcspn(header + bracketed, bracketed ? "]" : ":"), header + bracketed);
	if (inet_pton(bracketed ? AF_INET6 : AF_INET, name, &address) == 1 ||
	    strcasecmp(name, "localhost") == 0 || strcasecmp(name, listener->host) == 0)
		return true;
	ts_vector_for_each (allowed, allowed_hosts)
		if (strcasecmp(name, *allowed) == 0)
			return true;
	return gethostname(machine, sizeof(machine) - 1) == 0 && strcasecmp(name, machine) == 0;
}

static bool is_same_origin(const char *origin, const char *host)
{
	const char *authority = strstr(origin, "://");
	return host && authority && strcasecmp(authority + strlen("://"), host) == 0;
}

struct ts_error *ts_identify_caller(struct MHD_Connection *connection,
				    const struct ts_listener *listener,
				    const struct ts_string_vector *allowed_hosts,
				    struct ts_caller *ret)
{
	if (listener->path)
		return identify_peer(connection, ret);
	const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
	const char *origin = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin");
	if (host && !is_own_host(host, listener, allowed_hosts))
		return ts_error_format(
			TS_ERROR_FORBIDDEN,
			"the daemon does not answer to the host %.200s; name it with "
			"--allow-host",
			host);
	if (origin && !is_same_origin(origin, host))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "pages from %.200s may not call the daemon", origin);
	*ret = (struct ts_caller){ "anonymous", TS_SHARED_SPACE };
	return NULL;
}
