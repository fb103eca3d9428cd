#include "client/service/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "client/console.h"
#include "client/http/connect.h"
#include "client/path.h"
#include "client/service/process.h"
#include "common/clock.h"
#include "common/digest.h"
#include "common/file.h"

#define SOCKET_SUFFIX "-" PACKAGE_VERSION ".socket"
#define LOG_LIMIT "4M"
#define DEFAULT_IDLE_EXIT "30m"

enum {
	START_SECONDS = 60,
	LOCK_POLL_MILLISECONDS = 5,
	STATE_HASH_DIGITS = 12,
	LOG_TAIL_BYTES = 1024,
};

struct places {
	char *state, *link, *daemon_lock, *start_lock, *log;
};

static void places_deinit(struct places *places)
{
	free(places->state);
	free(places->link);
	free(places->daemon_lock);
	free(places->start_lock);
	free(places->log);
}

static struct ts_error *places_init(struct places *places)
{
	struct ts_error *err = ts_cache_folder(&places->state);
	if (err)
		return err;
	bool complete = (places->link = ts_path_format("%s/socket", places->state)) &&
			(places->daemon_lock = ts_path_format("%s/daemon.lock", places->state)) &&
			(places->start_lock = ts_path_format("%s/start.lock", places->state)) &&
			(places->log = ts_path_format("%s/daemon.log", places->state));
	return complete ? NULL : &ts_enomem;
}

/* Connect to a socket at which this user listens. -1, with errno, if there is none. */
static int connect_own(const char *path, pid_t *pid_ret)
{
	int fd = ts_connect_unix(path);
	if (fd < 0)
		return -1;
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid()) {
		close(fd);
		errno = EACCES;
		return -1;
	}
	if (pid_ret)
		*pid_ret = peer.pid;
	return fd;
}

/* Connect to the running daemon if it is of this version. */
static int connect_current(const struct places *places)
{
	char target[PATH_MAX];
	ssize_t size = readlink(places->link, target, sizeof(target) - 1);
	ssize_t suffix = size - (ssize_t)strlen(SOCKET_SUFFIX);
	if (suffix >= 0) {
		target[size] = '\0';
		if (strcmp(target + suffix, SOCKET_SUFFIX) == 0)
			return connect_own(target, NULL);
	}
	errno = ENOENT;
	return -1;
}

static bool is_own_folder(const struct stat *status)
{
	return S_ISDIR(status->st_mode) && status->st_uid == geteuid();
}

/* Where this client would have a daemon listen. */
static char *choose_socket(const struct places *places)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, places->state);
	struct ts_digest digest = ts_hasher_finish(&hasher);
	const char *hash = digest.text + strlen(TS_DIGEST_PREFIX);

	/* After su, the variable may still name another user's folder. */
	const char *runtime = ts_path_from_environment("XDG_RUNTIME_DIR");
	struct stat status;
	if (runtime && stat(runtime, &status) == 0 && is_own_folder(&status))
		return ts_path_format("%s/tracesym/%.*s" SOCKET_SUFFIX, runtime, STATE_HASH_DIGITS,
				      hash);
	return ts_path_format("%s/tracesym-%u/%.*s" SOCKET_SUFFIX, ts_temporary_folder(),
			      (unsigned)geteuid(), STATE_HASH_DIGITS, hash);
}

static struct ts_error *make_socket_folder(const char *folder)
{
	struct stat status;
	if ((mkdir(folder, 0700) < 0 && errno != EEXIST) || lstat(folder, &status) < 0)
		return ts_error_errno(errno, "cannot create the folder %s (set XDG_RUNTIME_DIR)",
				      folder);
	if (!is_own_folder(&status) || (status.st_mode & 077))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s is not a folder that is yours alone, so it cannot hold "
				       "the private daemon's socket; remove it or set "
				       "XDG_RUNTIME_DIR",
				       folder);
	return NULL;
}

/* The holder may have been suspended, so the wait has an end. */
static bool lock_in_time(int fd)
{
	int64_t deadline = ts_now() + START_SECONDS * TS_SECOND;
	while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || ts_now() > deadline)
			return false;
		poll(NULL, 0, LOCK_POLL_MILLISECONDS);
	}
	return true;
}

static struct ts_error *take_start_lock(const struct places *places, int *ret)
{
	struct ts_error *err = ts_make_folders(places->state, 0700);
	if (err)
		return ts_error_prefix(err, "the private daemon needs a writable XDG_CACHE_HOME");
	struct stat status;
	if (stat(places->state, &status) == 0 && !is_own_folder(&status))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s is not a folder of yours, so it cannot hold the private "
				       "daemon's state; set XDG_CACHE_HOME to one that is",
				       places->state);
	ts_cleanup_close int fd = open(places->start_lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || !lock_in_time(fd))
		return ts_error_errno(errno, "cannot lock %s", places->start_lock);
	*ret = ts_steal_fd(&fd);
	return NULL;
}

/* Stop whatever stands in a new daemon's way: one that holds the state folder, though its socket
 * may have been deleted, and one that holds the socket, though its folder has been deleted. */
static struct ts_error *stop_daemons(const struct places *places, const char *socket_path,
				     bool *found_ret)
{
	pid_t pid = 0;
	*found_ret = ts_process_holding(places->daemon_lock, &pid);
	if (*found_ret && pid <= 0)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "a daemon on another machine or in another container uses "
				       "%s; set XDG_CACHE_HOME to a folder for this one",
				       places->state);
	struct ts_error *err = *found_ret ? ts_process_end(pid) : NULL;
	if (err)
		return err;
	int fd = connect_own(socket_path, &pid);
	if (fd < 0)
		return NULL;
	close(fd);
	*found_ret = true;
	return pid > 0 ? ts_process_end(pid) : NULL;
}

static struct ts_error *launch(const struct places *places, const char *socket_path)
{
	struct ts_error *err;
	ts_cleanup_free char *program = NULL;
	ts_cleanup_free char *folder = ts_path_folder(socket_path);
	/* A path too long to bind is given relative to the daemon's working folder. */
	bool fits = ts_fits_socket_address(socket_path);
	ts_cleanup_free char *address =
		ts_path_format("unix:%s", fits ? socket_path : ts_path_base(socket_path));
	if (!folder || !address)
		return &ts_enomem;
	if ((err = ts_find_installed(TS_BINDIR, "tracesymd", &program)) ||
	    (err = make_socket_folder(folder)))
		return err;
	unlink(places->link);
	if (symlink(socket_path, places->link) < 0)
		return ts_error_errno(errno, "cannot create %s", places->link);

	const char *idle_exit = getenv("TRACESYM_IDLE_EXIT");
	if (!idle_exit || !*idle_exit)
		idle_exit = DEFAULT_IDLE_EXIT;
	const char *arguments[] = { program,	   "--listen",	  address,   "--state-dir",
				    places->state, "--idle-exit", idle_exit, "--links",
				    "--log-limit", LOG_LIMIT,	  NULL };
	return ts_process_detach(&(struct ts_detached_process){ .arguments = arguments,
								.folder = fits ? "/" : folder,
								.lock = places->daemon_lock,
								.log = places->log });
}

static struct ts_error *explain_failed_start(const struct places *places)
{
	char tail[LOG_TAIL_BYTES];
	ssize_t size = 0;
	ts_cleanup_close int fd = open(places->log, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		lseek(fd, -LOG_TAIL_BYTES, SEEK_END); /* A shorter log is read from its start. */
		size = read(fd, tail, sizeof(tail));
	}
	struct ts_text line = ts_text_trim((struct ts_text){ tail, size > 0 ? size : 0 });
	const char *end = line.size ? memrchr(line.data, '\n', line.size) : NULL;
	if (end)
		line = ts_text_skip(line, end + 1 - line.data);
	if (!line.size)
		line = TS_TEXT("it said nothing");
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "the private daemon did not start (its log is %s): %.*s",
			       places->log, TS_TEXT_ARGS(line));
}

static struct ts_error *await_socket(const struct places *places, int *ret)
{
	int64_t deadline = ts_now() + START_SECONDS * TS_SECOND;
	pid_t pid;
	while ((*ret = connect_current(places)) < 0) {
		if (!ts_process_holding(places->daemon_lock, &pid) || ts_now() > deadline)
			return explain_failed_start(places);
		ts_progress_update(0, 0);
		poll(NULL, 0, 1);
	}
	return NULL;
}

struct ts_error *ts_private_daemon_connect(int *ret)
{
	struct ts_error *err;
	ts_cleanup(places_deinit) struct places places = { 0 };
	if ((err = places_init(&places)) || (*ret = connect_current(&places)) >= 0)
		return err;

	/* Whoever held the lock before may have started it. */
	ts_cleanup_close int lock = -1;
	if ((err = take_start_lock(&places, &lock)) || (*ret = connect_current(&places)) >= 0)
		return err;
	if (errno != ENOENT && errno != ECONNREFUSED && errno != ENOTDIR && errno != EACCES)
		return ts_error_errno(errno, "cannot connect to the private daemon at %s",
				      places.link);
	ts_cleanup_free char *socket_path = choose_socket(&places);
	if (!socket_path)
		return &ts_enomem;
	bool found;
	if ((err = stop_daemons(&places, socket_path, &found)) ||
	    (err = launch(&places, socket_path)))
		return err;
	return await_socket(&places, ret);
}

struct ts_error *ts_private_daemon_stop(bool *was_running_ret)
{
	struct ts_error *err;
	ts_cleanup(places_deinit) struct places places = { 0 };
	ts_cleanup_close int lock = -1;
	if ((err = places_init(&places)) ||
	    (access(places.state, F_OK) == 0 && (err = take_start_lock(&places, &lock))))
		return err;
	ts_cleanup_free char *socket_path = choose_socket(&places);
	if (!socket_path)
		return &ts_enomem;
	if (!(err = stop_daemons(&places, socket_path, was_running_ret)))
		unlink(places.link);
	return err;
}
