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
#include "client/service/store_copy.h"
#include "common/clock.h"
#include "common/digest.h"
#include "common/file.h"

#define SOCKET_SUFFIX "-" PACKAGE_VERSION ".socket"
#define INNER_SOCKET PACKAGE_VERSION ".sock"
#define LOG_LIMIT "4M"
#define DEFAULT_IDLE_EXIT "30m"

enum {
	START_SECONDS = 60,
	HANDOVER_SECONDS = 3,
	LOCK_POLL_MILLISECONDS = 5,
	STATE_HASH_DIGITS = 12,
	LOG_TAIL_BYTES = 1024,
	MAX_SPARE_FOLDERS = 1000,
};

struct daemon_paths {
	const char *machine; /* The folder that `state` is, or is a spare of. */
	char *state, *link, *inner_socket, *daemon_lock, *start_lock, *log;
};

static void paths_deinit(struct daemon_paths *paths)
{
	free(paths->state);
	free(paths->link);
	free(paths->inner_socket);
	free(paths->daemon_lock);
	free(paths->start_lock);
	free(paths->log);
}

/* @p spare is 0 for the machine's folder itself. */
static struct ts_error *paths_init(struct daemon_paths *paths, const char *folder, unsigned spare)
{
	paths->machine = folder;
	paths->state = spare ? ts_path_format("%s/spare-%u", folder, spare) : strdup(folder);
	bool complete = paths->state && (paths->link = ts_path_format("%s/socket", paths->state)) &&
			(paths->inner_socket = ts_path_format("%s/" INNER_SOCKET, paths->state)) &&
			(paths->daemon_lock = ts_path_format("%s/daemon.lock", paths->state)) &&
			(paths->start_lock = ts_path_format("%s/start.lock", paths->state)) &&
			(paths->log = ts_path_format("%s/daemon.log", paths->state));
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
static int connect_current(const struct daemon_paths *paths, pid_t *pid_ret)
{
	char target[PATH_MAX];
	ssize_t size = readlink(paths->link, target, sizeof(target) - 1);
	ssize_t suffix = size - (ssize_t)strlen(SOCKET_SUFFIX);
	if (suffix >= 0) {
		target[size] = '\0';
		if (strcmp(target + suffix, SOCKET_SUFFIX) == 0)
			return connect_own(target, pid_ret);
	}
	errno = ENOENT;
	return -1;
}

/* Whether the folder's daemon is on another machine or in another container. */
static bool is_held_elsewhere(const struct daemon_paths *paths)
{
	pid_t pid;
	return ts_process_holding(paths->daemon_lock, &pid) &&
	       (!pid || ts_process_has_other_mounts(pid));
}

/* Connect to the running daemon, unless this client would start a better one. */
static int connect_usable(const struct daemon_paths *paths)
{
	pid_t pid;
	int fd = connect_current(paths, &pid), cause = errno;
	if (fd < 0 && is_held_elsewhere(paths))
		return connect_own(paths->inner_socket, NULL);
	if (fd >= 0 && pid > 0 && ts_process_is_more_limited(pid) && !is_held_elsewhere(paths)) {
		close(fd);
		fd = -1;
		cause = ECONNREFUSED;
	}
	errno = cause;
	return fd;
}

static bool is_own_folder(const struct stat *status)
{
	return S_ISDIR(status->st_mode) && status->st_uid == geteuid();
}

static bool is_foreign_file(int folder, const char *name)
{
	struct stat status;
	return folder >= 0 && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_uid != geteuid();
}

/* A run under `sudo -E` may have left these, which hold nothing of worth, closed to the user. */
static void remove_foreign_files(const struct daemon_paths *paths)
{
	static const char *const names[] = { "start.lock", "daemon.lock", "uploads.lock" };
	ts_cleanup_close int folder = open(paths->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++)
		if (is_foreign_file(folder, names[i]))
			unlinkat(folder, names[i], 0);
}

static bool can_hold_socket(const char *runtime)
{
	ts_cleanup_close int folder = open(runtime, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	return folder >= 0 && fstat(folder, &status) == 0 && is_own_folder(&status) &&
	       !is_foreign_file(folder, "tracesym");
}

/* Where this client would have a daemon listen. */
static char *choose_socket(const struct daemon_paths *paths)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, paths->state);
	struct ts_digest digest = ts_hasher_finish(&hasher);
	const char *hash = digest.text + strlen(TS_DIGEST_PREFIX);

	/* After su, the variable may still name another user's folder. */
	const char *runtime = ts_path_from_environment("XDG_RUNTIME_DIR");
	if (runtime && can_hold_socket(runtime))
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

static struct ts_error *take_start_lock(const struct daemon_paths *paths, int *ret)
{
	struct ts_error *err = ts_make_folders(paths->state, 0700);
	if (err)
		return ts_error_prefix(err, "the private daemon needs a writable XDG_CACHE_HOME");
	struct stat status;
	if (stat(paths->state, &status) == 0 && !is_own_folder(&status))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s is not a folder of yours, so it cannot hold the private "
				       "daemon's state; set XDG_CACHE_HOME to one that is",
				       paths->state);
	remove_foreign_files(paths);
	ts_cleanup_close int fd = open(paths->start_lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || !lock_in_time(fd))
		return ts_error_errno(errno, "cannot lock %s", paths->start_lock);
	*ret = ts_steal_fd(&fd);
	return NULL;
}

/* Stop whatever stands in a new daemon's way: one that holds the state folder, though its socket
 * may have been deleted, and one that holds the socket, though its folder has been deleted. */
static struct ts_error *stop_daemons(const struct daemon_paths *paths, const char *socket_path,
				     bool *found_ret)
{
	pid_t pid = 0;
	*found_ret = ts_process_holding(paths->daemon_lock, &pid);
	struct ts_error *err = pid > 0 ? ts_process_end(pid) : NULL;
	if (err)
		return err;
	int fd = connect_own(socket_path, &pid);
	if (fd < 0)
		return NULL;
	close(fd);
	*found_ret = true;
	return pid > 0 ? ts_process_end(pid) : NULL;
}

/* Not every file system can hold a socket. */
static bool can_make_socket(const char *path)
{
	unlink(path);
	return mknod(path, S_IFSOCK | 0600, 0) == 0 && unlink(path) == 0;
}

static struct ts_error *launch(const struct daemon_paths *paths, const char *socket_path)
{
	struct ts_error *err;
	ts_cleanup_free char *program = NULL;
	ts_cleanup_free char *folder = ts_path_folder(socket_path);
	/* A path too long to bind is given relative to the daemon's working folder. */
	bool fits = ts_fits_socket_address(socket_path);
	ts_cleanup_free char *address =
		ts_path_format("unix:%s", fits ? socket_path : ts_path_base(socket_path));
	bool inner_fits = ts_fits_socket_address(paths->inner_socket);
	bool has_inner = (fits || inner_fits) && can_make_socket(paths->inner_socket);
	ts_cleanup_free char *inner =
		ts_path_format("--listen=unix:%s", inner_fits ? paths->inner_socket : INNER_SOCKET);
	const char *working_folder = !fits ? folder : inner_fits ? "/" : paths->state;
	if (!folder || !address || !inner)
		return &ts_enomem;
	if ((err = ts_find_installed(TS_BINDIR, "tracesymd", &program)) ||
	    (err = make_socket_folder(folder)))
		return err;
	unlink(paths->link);
	if (symlink(socket_path, paths->link) < 0)
		return ts_error_errno(errno, "cannot create %s", paths->link);

	const char *idle_exit = getenv("TRACESYM_IDLE_EXIT");
	if (!idle_exit || !*idle_exit)
		idle_exit = DEFAULT_IDLE_EXIT;
	const char *arguments[] = { program,
				    "--listen",
				    address,
				    "--state-dir",
				    paths->state,
				    "--idle-exit",
				    idle_exit,
				    "--links",
				    "--log-limit",
				    LOG_LIMIT,
				    "--allow-unconfined",
				    has_inner ? inner : NULL,
				    NULL };
	return ts_process_detach(&(struct ts_detached_process){ .arguments = arguments,
								.folder = working_folder,
								.lock = paths->daemon_lock,
								.log = paths->log });
}

static struct ts_error *explain_failed_start(const struct daemon_paths *paths)
{
	char tail[LOG_TAIL_BYTES];
	ssize_t size = 0;
	ts_cleanup_close int fd = open(paths->log, O_RDONLY | O_CLOEXEC);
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
			       "the private daemon did not start (its log is %s): %.*s", paths->log,
			       TS_TEXT_ARGS(line));
}

static struct ts_error *await_socket(const struct daemon_paths *paths, int *ret)
{
	int64_t deadline = ts_now() + START_SECONDS * TS_SECOND;
	pid_t pid;
	while ((*ret = connect_current(paths, NULL)) < 0) {
		if (!ts_process_holding(paths->daemon_lock, &pid) || ts_now() > deadline)
			return explain_failed_start(paths);
		ts_progress_update(0, 0);
		poll(NULL, 0, 1);
	}
	return NULL;
}

/* A daemon in another container that does not answer may be just starting or ending. */
static int await_handover(const char *folder)
{
	ts_cleanup(paths_deinit) struct daemon_paths paths = { 0 };
	ts_cleanup_error struct ts_error *err = paths_init(&paths, folder, 0);
	int64_t deadline = ts_now() + HANDOVER_SECONDS * TS_SECOND;
	int fd = -1;
	while (!err && is_held_elsewhere(&paths) && (fd = connect_usable(&paths)) < 0 &&
	       ts_now() < deadline)
		poll(NULL, 0, LOCK_POLL_MILLISECONDS);
	return fd;
}

/* Without the earlier uploads, the daemon still serves every local file. */
static void inherit_uploads(const struct daemon_paths *paths)
{
	ts_cleanup_free char *first = NULL;
	ts_cleanup_error struct ts_error *err = ts_cache_folder(&first);
	if (err || (err = ts_store_copy(paths->machine, paths->state)) ||
	    (err = ts_store_copy(first, paths->state)))
		ts_say_warning("%s; upload them again on this machine", err->message);
}

/* Leaves @p ret at -1 if a daemon that cannot be reached from here holds the folder. */
static struct ts_error *start(const struct daemon_paths *paths, int *ret)
{
	/* Whoever held the lock before may have started it. */
	struct ts_error *err;
	ts_cleanup_close int lock = -1;
	if ((err = take_start_lock(paths, &lock)) || (*ret = connect_usable(paths)) >= 0)
		return err;
	if (errno != ENOENT && errno != ECONNREFUSED && errno != ENOTDIR && errno != EACCES)
		return ts_error_errno(errno, "cannot connect to the private daemon at %s",
				      paths->link);
	pid_t pid;
	if (ts_process_holding(paths->daemon_lock, &pid) && !pid)
		return NULL;
	ts_cleanup_free char *socket_path = choose_socket(paths);
	if (!socket_path)
		return &ts_enomem;
	bool found;
	if ((err = stop_daemons(paths, socket_path, &found)))
		return err;
	inherit_uploads(paths);
	return (err = launch(paths, socket_path)) ? err : await_socket(paths, ret);
}

/* The daemon of the first folder that has one for this client. -1 if none has. */
static int connect_any(const char *folder)
{
	for (unsigned spare = 0; spare <= MAX_SPARE_FOLDERS; spare++) {
		ts_cleanup(paths_deinit) struct daemon_paths paths = { 0 };
		ts_cleanup_error struct ts_error *err = paths_init(&paths, folder, spare);
		int fd = err ? -1 : connect_usable(&paths);
		if (fd >= 0 || err || access(paths.state, F_OK) < 0)
			return fd;
	}
	return -1;
}

struct ts_error *ts_private_daemon_connect(bool may_start, int *ret)
{
	ts_cleanup_free char *folder = NULL;
	struct ts_error *err = ts_machine_folder(&folder);
	if (err || (*ret = connect_any(folder)) >= 0 || (*ret = await_handover(folder)) >= 0)
		return err;
	if (!may_start)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the private daemon has stopped");
	for (unsigned spare = 0; spare <= MAX_SPARE_FOLDERS; spare++) {
		ts_cleanup(paths_deinit) struct daemon_paths paths = { 0 };
		if ((err = paths_init(&paths, folder, spare)) || (err = start(&paths, ret)))
			return err;
		if (*ret >= 0 && spare)
			ts_say_warning(
				"a daemon that cannot be reached from here holds %s, so this "
				"one keeps its uploads in %s; give each machine its own "
				"/etc/machine-id, and each container the same tracesym",
				folder, paths.state);
		if (*ret >= 0)
			return NULL;
	}
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "daemons on other machines hold %s and its %d spare folders; set "
			       "XDG_CACHE_HOME to a folder for this one",
			       folder, MAX_SPARE_FOLDERS);
}

static struct ts_error *stop(const struct daemon_paths *paths, bool *was_running)
{
	struct ts_error *err;
	ts_cleanup_close int lock = -1;
	if ((err = take_start_lock(paths, &lock)))
		return err;
	pid_t pid;
	if (ts_process_holding(paths->daemon_lock, &pid) && !pid) {
		ts_say("the daemon of %s is on another machine or in another container, and runs "
		       "on until it is idle",
		       paths->state);
		*was_running = true;
		return NULL;
	}
	ts_cleanup_free char *socket_path = choose_socket(paths);
	if (!socket_path)
		return &ts_enomem;
	bool found;
	if ((err = stop_daemons(paths, socket_path, &found)))
		return err;
	*was_running |= found;
	unlink(paths->link);
	return NULL;
}

struct ts_error *ts_private_daemon_stop(bool *was_running_ret)
{
	ts_cleanup_free char *folder = NULL;
	struct ts_error *err = ts_machine_folder(&folder);
	*was_running_ret = false;
	for (unsigned spare = 0; !err && spare <= MAX_SPARE_FOLDERS; spare++) {
		ts_cleanup(paths_deinit) struct daemon_paths paths = { 0 };
		if ((err = paths_init(&paths, folder, spare)) || access(paths.state, F_OK) < 0)
			break;
		err = stop(&paths, was_running_ret);
	}
	return err;
}
