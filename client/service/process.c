#include "client/service/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/path.h"
#include "common/clock.h"

enum {
	STARTED_FD = STDERR_FILENO + 1,
	END_SECONDS = 15,
};

static void reset_signals(void)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
}

/* Closing any descriptor of a file drops the process's lock on it, so the lock comes last. */
__attribute__((noreturn)) static void become(const struct ts_detached_process *process, int lock,
					     int log, int started)
{
	reset_signals();
	umask(077);
	if (dup2(lock, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
	    dup2(log, STDERR_FILENO) >= 0 && dup2(started, STARTED_FD) >= 0 &&
	    fcntl(STARTED_FD, F_SETFD, FD_CLOEXEC) == 0 && chdir(process->folder) == 0) {
		closefrom(STARTED_FD + 1);
		if (fcntl(STDIN_FILENO, F_SETLK, &(struct flock){ .l_type = F_RDLCK }) == 0)
			execv(process->arguments[0], (char *const *)process->arguments);
	}
	dprintf(STDERR_FILENO, "cannot run %s: %s\n", process->arguments[0], strerror(errno));
	_exit(EXIT_FAILURE);
}

struct ts_error *ts_process_detach(const struct ts_detached_process *process)
{
	ts_cleanup_free char *old_log = ts_path_format("%s.old", process->log);
	if (!old_log)
		return &ts_enomem;
	rename(process->log, old_log);
	ts_cleanup_close int log =
		open(process->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (log < 0)
		return ts_error_errno(errno, "cannot create %s", process->log);
	ts_cleanup_close int lock = open(process->lock, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
	if (lock < 0)
		return ts_error_errno(errno, "cannot create %s", process->lock);

	int started[2];
	if (pipe2(started, O_CLOEXEC) < 0)
		return ts_error_errno(errno, "cannot start %s", process->arguments[0]);
	ts_cleanup_close int reader = started[0];
	pid_t middle = fork();
	if (middle == 0) {
		pid_t pid = setsid() < 0 ? -1 : fork();
		if (pid == 0)
			become(process, lock, log, started[1]);
		if (pid < 0)
			dprintf(log, "cannot fork: %s\n", strerror(errno));
		_exit(EXIT_SUCCESS);
	}
	close(started[1]);
	if (middle < 0)
		return ts_error_errno(errno, "cannot start %s", process->arguments[0]);
	TEMP_FAILURE_RETRY(waitpid(middle, NULL, 0));
	/* Nothing is written: the pipe closes at the exec. */
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = reader, .events = POLLIN }, 1, -1));
	return NULL;
}

bool ts_process_holding(const char *lock, pid_t *pid_ret)
{
	ts_cleanup_close int fd = open(lock, O_RDONLY | O_CLOEXEC);
	struct flock holder = { .l_type = F_WRLCK };
	if (fd < 0 || fcntl(fd, F_GETLK, &holder) < 0 || holder.l_type == F_UNLCK)
		return false;
	*pid_ret = holder.l_pid;
	return true;
}

/* A pidfd, where the kernel gives one, reports the end even if nobody reaps the process. */
static bool ends_in_time(pid_t pid, int pidfd)
{
	for (int64_t deadline = ts_now() + END_SECONDS * TS_SECOND; ts_now() < deadline;)
		if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 5) > 0 ||
		    kill(pid, 0) < 0)
			return true;
	return false;
}

struct ts_error *ts_process_end(pid_t pid)
{
	static const int signals[] = { SIGTERM, SIGKILL };
	ts_cleanup_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	for (size_t i = 0; i < TS_ARRAY_SIZE(signals); i++) {
		if (kill(pid, signals[i]) < 0 && errno != ESRCH)
			return ts_error_errno(errno, "cannot stop process %d", (int)pid);
		if (ends_in_time(pid, pidfd))
			return NULL;
	}
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "process %d does not end, even when killed; check its disk",
			       (int)pid);
}
