#include "client/http/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/http/exchange.h"
#include "client/path.h"

/* Connects while still blocking: only then does a unix socket wait for room in a full backlog. */
static int connect_to(const struct sockaddr *address, socklen_t size)
{
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	struct timeval limit = { .tv_sec = TS_CONNECT_SECONDS };
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	if (TEMP_FAILURE_RETRY(connect(fd, address, size)) == 0 &&
	    fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
		return fd;
	int cause = errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno;
	close(fd);
	errno = cause;
	return -1;
}

bool ts_fits_socket_address(const char *path)
{
	return strlen(path) < sizeof(((struct sockaddr_un *)NULL)->sun_path);
}

static int connect_short_path(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	memcpy(address.sun_path, path, strlen(path) + 1);
	return connect_to((const struct sockaddr *)&address, sizeof(address));
}

int ts_connect_unix(const char *path)
{
	if (ts_fits_socket_address(path))
		return connect_short_path(path);
	ts_cleanup_close int file = open(path, O_PATH | O_CLOEXEC);
	return file < 0 ? -1 : connect_short_path(ts_path_of_fd(file).text);
}

TS_DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

struct ts_error *ts_connect_tcp(const char *host, const char *port, int *ret)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	ts_cleanup(freeaddrinfop) struct addrinfo *addresses = NULL;
	int failure = getaddrinfo(host, port, &hints, &addresses);
	if (failure)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "%s", gai_strerror(failure));
	for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
		int fd = connect_to(address->ai_addr, address->ai_addrlen);
		if (fd >= 0) {
			setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
			*ret = fd;
			return NULL;
		}
	}
	return ts_error_format(TS_ERROR_UNAVAILABLE, "%s", strerror(errno));
}
