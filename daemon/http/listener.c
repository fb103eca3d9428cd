#include "daemon/http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/file.h"

#define UNIX_PREFIX "unix:"

TS_DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

bool ts_is_unix_address(const char *address)
{
	return ts_text_starts_with(ts_text_of(address), TS_TEXT(UNIX_PREFIX));
}

static bool bind_socket(struct ts_listener *listener, const struct sockaddr *address,
			socklen_t size)
{
	listener->fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return listener->fd >= 0 &&
	       setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	       bind(listener->fd, address, size) == 0 && listen(listener->fd, SOMAXCONN) == 0;
}

/* A daemon that was killed leaves its socket's file behind. */
static void remove_if_stale(const struct sockaddr_un *address)
{
	struct stat status;
	if (lstat(address->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
		return;
	ts_cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
	    errno == ECONNREFUSED)
		unlink(address->sun_path);
}

static struct ts_error *make_parent(const char *path)
{
	const char *slash = strrchr(path, '/');
	ts_cleanup_free char *parent = strndup(path, slash ? slash - path : 0);
	return parent ? ts_make_folders(parent, 0755) : &ts_enomem;
}

static struct ts_error *listen_unix(struct ts_listener *listener, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (!*path || strlen(path) >= sizeof(address.sun_path))
		return ts_error_format(TS_ERROR_BAD_OPTION, "give a path of 1 to %zu bytes",
				       sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	struct ts_error *err = make_parent(path);
	if (err)
		return err;
	remove_if_stale(&address);
	if (!bind_socket(listener, (const struct sockaddr *)&address, sizeof(address)))
		return ts_error_errno(errno, "choose another path");
	if (!(listener->path = strdup(path)) ||
	    asprintf(&listener->url, UNIX_PREFIX "%s", path) < 0)
		return &ts_enomem;
	/* Every user may connect, and gets a space of their own. The folder's mode can narrow that.
	 */
	return chmod(path, 0666) < 0 ? ts_error_errno(errno, "cannot open it to all users") : NULL;
}

static struct ts_error *listen_tcp(struct ts_listener *listener, const char *address)
{
	const char *colon = strrchr(address, ':');
	uint64_t number;
	if (!colon || colon == address || !ts_parse_decimal(ts_text_of(colon + 1), &number) ||
	    number > UINT16_MAX)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "give unix:PATH or HOST:PORT, such as 127.0.0.1:8080");
	bool bracketed = address[0] == '[' && colon[-1] == ']';
	if (!(listener->host =
		      strndup(address + bracketed, colon - address - 2 * (size_t)bracketed)))
		return &ts_enomem;

	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	ts_cleanup(freeaddrinfop) struct addrinfo *found = NULL;
	int status = getaddrinfo(listener->host, colon + 1, &hints, &found);
	if (status)
		return ts_error_format(TS_ERROR_BAD_OPTION, "%s; give an address of this machine",
				       gai_strerror(status));
	char port[NI_MAXSERV];
	if (!bind_socket(listener, found->ai_addr, found->ai_addrlen) ||
	    getsockname(listener->fd, found->ai_addr, &found->ai_addrlen) < 0 ||
	    getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, sizeof(port),
			NI_NUMERICSERV))
		return ts_error_errno(errno, "choose another address");
	if (asprintf(&listener->url, "http://%.*s:%s", (int)(colon - address), address, port) < 0)
		return &ts_enomem;
	return NULL;
}

struct ts_error *ts_listener_init(struct ts_listener *listener, const char *address)
{
	*listener = (struct ts_listener){ .fd = -1 };
	struct ts_error *err = ts_is_unix_address(address)
				       ? listen_unix(listener, address + strlen(UNIX_PREFIX))
				       : listen_tcp(listener, address);
	return ts_error_prefix(err, "cannot listen on %s", address);
}

void ts_listener_withdraw(struct ts_listener *listener)
{
	if (listener->path && !listener->withdrawn)
		unlink(listener->path);
	listener->withdrawn = true;
}

void ts_listener_deinit(struct ts_listener *listener)
{
	ts_listener_withdraw(listener);
	ts_closep(&listener->fd);
	free(listener->path);
	free(listener->host);
	free(listener->url);
}
