#include "client/browser.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "client/path.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/scan.h"

/* A browser that still runs by then has started. */
#define START_TIMEOUT (500 * TS_MILLISECOND)
#define POLL_INTERVAL (5 * TS_MILLISECOND)
#define EXTENSION ".html"

enum {
	FILE_LIFETIME_SECONDS = 600
};

static void remove_old_files(const char *folder)
{
	ts_cleanup_free char *pattern = ts_path_format("%s/open-*" EXTENSION, folder);
	glob_t found;
	if (!pattern || glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return;
	struct stat status;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (lstat(found.gl_pathv[i], &status) == 0 &&
		    status.st_mtime + FILE_LIFETIME_SECONDS < time(NULL))
			unlink(found.gl_pathv[i]);
	globfree(&found);
}

static struct ts_error *write_forwarding_file(const char *link, char **path_ret)
{
	ts_cleanup_free char *folder = NULL;
	struct ts_error *err;
	if ((err = ts_cache_folder(&folder)) || (err = ts_make_folders(folder, 0700)))
		return err;
	remove_old_files(folder);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer page = { 0 };
	ts_buffer_string(&page, "<!doctype html>\n<title>tracesym</title>\n"
				"<meta http-equiv=\"refresh\" content=\"0; url=");
	for (const char *c = link; *c; c++)
		ts_buffer_format(&page, strchr("&\"<>", *c) ? "&#%d;" : "%c", *c);
	ts_buffer_string(&page, "\">\n");
	if (page.failed || !(*path_ret = ts_path_format("%s/open-XXXXXX" EXTENSION, folder)))
		return &ts_enomem;
	ts_cleanup_close int fd = mkostemps(*path_ret, strlen(EXTENSION), O_CLOEXEC);
	if (fd < 0)
		return ts_error_errno(errno, "cannot create a file in %s", folder);
	return ts_write_all(fd, page.data, page.size, *path_ret);
}

/* $BROWSER lists commands between colons, to be tried in turn. In each, %s stands for the address,
 * which otherwise comes last. The address is the script's argument, and never part of its text. */
static void write_script(struct ts_buffer *script, const char *commands)
{
	ts_buffer_string(script, "false");
	for (struct ts_text rest = ts_text_of(commands); rest.size;) {
		struct ts_text command = ts_scan_field(&rest, ':');
		const char *slot = memmem(command.data, command.size, "%s", 2);
		if (slot) {
			int quoted = slot > command.data && strchr("'\"", slot[-1]) &&
				     slot[2] == slot[-1];
			const char *tail = slot + 2 + quoted;
			ts_buffer_format(script, " || %.*s\"$1\"%.*s",
					 (int)(slot - quoted - command.data), command.data,
					 (int)(ts_text_end(command) - tail), tail);
		} else if (command.size) {
			ts_buffer_format(script, " || %.*s \"$1\"", TS_TEXT_ARGS(command));
		}
	}
}

/* In a session of its own and with none of the caller's pipes, since it outlives the client. */
static int spawn(char *const *arguments, pid_t *pid_ret)
{
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	sigset_t signals;
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
	int number = posix_spawn(pid_ret, "/bin/sh", &files, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return number;
}

static bool fails_soon(pid_t pid)
{
	struct timespec pause = ts_timespec(POLL_INTERVAL);
	int status = 0;
	for (int64_t deadline = ts_now() + START_TIMEOUT;
	     waitpid(pid, &status, WNOHANG) == 0 && ts_now() < deadline;)
		nanosleep(&pause, NULL);
	return status != 0;
}

struct ts_error *ts_browser_open(const char *link, bool has_secret)
{
	const char *commands = getenv("BROWSER");
	if (!commands || !*commands)
		commands = "xdg-open";
	ts_cleanup_free char *file = NULL;
	struct ts_error *err = has_secret ? write_forwarding_file(link, &file) : NULL;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer script = { 0 };
	write_script(&script, commands);
	if (err || !ts_buffer_c_string(&script))
		return err ? err : &ts_enomem;
	pid_t pid;
	int number =
		spawn((char *[]){ "sh", "-c", script.data, "sh", file ? file : (char *)link, NULL },
		      &pid);
	if (number)
		return ts_error_errno(number, "cannot start a browser");
	if (fails_soon(pid))
		return ts_error_format(TS_ERROR_UNAVAILABLE, "'%s' did not start a browser",
				       commands);
	return NULL;
}
