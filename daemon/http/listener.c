#include "daemon/http/listener.h"

#include <errno.h>
#include <fcntl.h>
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

static struct ts_error *name_unix(struct ts_listener *listener, struct ts_text path)
{
	if (!(listener->path = strndup(path.data, path.size)) ||
	    asprintf(&listener->url, UNIX_PREFIX "%s", listener->path) < 0)
		return &ts_enomem;
	return NULL;
}

/* Without a host as the user gave it, the address stands in. */
static struct ts_error *name_tcp(struct ts_listener *listener, bool is_secure)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST], port[NI_MAXSERV];
	if (getsockname(listener->fd, (struct sockaddr *)&address, &size) < 0 ||
	    getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		return ts_error_errno(errno, "cannot tell its address");
	if (!listener->host && !(listener->host = strdup(host)))
		return &ts_enomem;
	listener->is_secure = is_secure;
	bool bracketed = strchr(listener->host, ':');
	if (asprintf(&listener->url, "%s://%s%s%s:%s", is_secure ? "https" : "http",
		     bracketed ? "[" : "", listener->host, bracketed ? "]" : "", port) < 0)
		return &ts_enomem;
	return NULL;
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
	if ((err = name_unix(listener, ts_text_of(path))))
		return err;
	listener->owns_path = true;
	/* Every user may connect, and gets a space of their own. The folder's mode can narrow that.
	 */
	return chmod(path, 0666) < 0 ? ts_error_errno(errno, "cannot open it to all users") : NULL;
}

static struct ts_error *listen_tcp(struct ts_listener *listener, const char *address,
				   bool is_secure)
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
	if (!bind_socket(listener, found->ai_addr, found->ai_addrlen))
		return ts_error_errno(errno, "choose another address");
	return name_tcp(listener, is_secure);
}

struct ts_error *ts_listener_init(struct ts_listener *listener, const char *address, bool is_secure)
{
	*listener = (struct ts_listener){ .fd = -1 };
	struct ts_error *err = ts_is_unix_address(address)
				       ? listen_unix(listener, address + strlen(UNIX_PREFIX))
				       : listen_tcp(listener, address, is_secure);
	return ts_error_prefix(err, "cannot listen on %s", address);
}

static int socket_option(int fd, int name)
{
	int value;
	return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) }) < 0 ? -1
											   : value;
}

static struct ts_error *name_passed_unix(struct ts_listener *listener)
{
	struct sockaddr_un address = { 0 };
	if (getsockname(listener->fd, (struct sockaddr *)&address,
			&(socklen_t){ sizeof(address) }) < 0)
		return ts_error_errno(errno,
				      "cannot tell the address of a socket that was passed in");
	if (!*address.sun_path)
		*address.sun_path = '@';
	return name_unix(listener, (struct ts_text){ address.sun_path, sizeof(address.sun_path) });
}

struct ts_error *ts_listener_adopt(struct ts_listener *listener, int fd, bool is_secure)
{
	*listener = (struct ts_listener){ .fd = fd };
	int family = socket_option(fd, SO_DOMAIN);
	if (socket_option(fd, SO_TYPE) != SOCK_STREAM || socket_option(fd, SO_ACCEPTCONN) != 1 ||
	    (family != AF_UNIX && family != AF_INET && family != AF_INET6))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "descriptor %d is no listening unix or TCP socket; give the "
				       "socket unit ListenStream= and Accept=no",
				       fd);
	if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) < 0)
		return ts_error_errno(errno, "cannot use descriptor %d", fd);
	return family == AF_UNIX ? name_passed_unix(listener) : name_tcp(listener, is_secure);
}

bool ts_listener_has_address(const struct ts_listener *listener, const char *address)
{
	const char *own = listener->path ? listener->url : strstr(listener->url, "//") + 2;
	return strcmp(own, address) == 0;
}

void ts_listener_withdraw(struct ts_listener *listener)
{
	if (listener->owns_path)
		unlink(listener->path);
	listener->owns_path = false;
}

void ts_listener_deinit(struct ts_listener *listener)
{
	ts_listener_withdraw(listener);
	ts_closep(&listener->fd);
	free(listener->path);
	free(listener->host);
	free(listener->url);
}
