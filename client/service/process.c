#include "client/service/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/path.h"
#include "common/clock.h"

enum {
	STARTED_FD = STDERR_FILENO + 1,
	END_SECONDS = 15,
	USUAL_STACK_SIZE = 8 << 20,
	IOPRIO_OF_PROCESS = 1,
};

/* The limits that can fail a job, the most harmful first, and the values at which they cannot. */
static const struct {
	enum __rlimit_resource resource;
	rlim_t ample;
} limits[] = {
	{ RLIMIT_FSIZE, RLIM_INFINITY },
	{ RLIMIT_CPU, RLIM_INFINITY },
	{ RLIMIT_AS, RLIM_INFINITY },
	{ RLIMIT_DATA, RLIM_INFINITY },
	{ RLIMIT_NOFILE, 4096 },
	{ RLIMIT_NPROC, 1024 },
	{ RLIMIT_STACK, USUAL_STACK_SIZE },
};

/* Only a privileged process can raise a hard limit. */
static void reset_limits(void)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(limits); i++) {
		enum __rlimit_resource resource = limits[i].resource;
		struct rlimit limit, ample = { limits[i].ample, limits[i].ample };
		if (getrlimit(resource, &limit) < 0 ||
		    (limit.rlim_max < ample.rlim_max && setrlimit(resource, &ample) == 0))
			continue;
		/* Each thread's stack is as large as the soft limit. */
		bool is_capped = resource == RLIMIT_STACK && limit.rlim_max > ample.rlim_max;
		limit.rlim_cur = is_capped ? ample.rlim_max : limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static void reset_scheduling(void)
{
	cpu_set_t all;
	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), &all);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	setpriority(PRIO_PROCESS, 0, 0);
	syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, 0);
}

/* These speak to the caller, or of its own service. */
static void reset_environment(void)
{
	static const char *const names[] = { "LD_PRELOAD",   "LD_AUDIT",      "LISTEN_FDS",
					     "LISTEN_PID",   "NOTIFY_SOCKET", "WATCHDOG_PID",
					     "WATCHDOG_USEC" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++)
		unsetenv(names[i]);
}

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
	reset_limits();
	reset_scheduling();
	reset_environment();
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

static rlim_t hard_limit(pid_t pid, size_t number)
{
	struct rlimit limit;
	return prlimit(pid, limits[number].resource, NULL, &limit) == 0 &&
			       limit.rlim_max < limits[number].ample
		       ? limit.rlim_max
		       : limits[number].ample;
}

/* Below 0 counts as 0, and the idle policy as more than any niceness. */
static int niceness(pid_t pid)
{
	errno = 0;
	int nice = getpriority(PRIO_PROCESS, pid);
	if (errno)
		return 0;
	return sched_getscheduler(pid) == SCHED_IDLE ? PRIO_MAX : nice > 0 ? nice : 0;
}

/* The first difference decides, so no two callers keep replacing each other's process. */
bool ts_process_is_more_limited(pid_t pid)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(limits); i++) {
		rlim_t its = hard_limit(pid, i), own = hard_limit(0, i);
		if (its != own)
			return its < own;
	}
	return niceness(pid) > niceness(0);
}

static bool stat_of_process(pid_t pid, const char *name, struct stat *ret)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", (int)pid, name);
	return stat(path, ret) == 0;
}

/* /proc may be absent, or be that of another namespace. */
static bool proc_has_our_pids(void)
{
	struct stat by_pid, self;
	return stat_of_process(getpid(), ".", &by_pid) && stat("/proc/self/.", &self) == 0 &&
	       ts_same_file(&by_pid, &self);
}

/* Some network file systems give the pid that a lock's holder has on another machine. */
static bool holds_on_this_machine(pid_t pid, int lock)
{
	struct stat held, own;
	if (!proc_has_our_pids() || fstat(lock, &own) < 0)
		return true;
	return stat_of_process(pid, "fd/0", &held) ? ts_same_file(&held, &own) : errno != ENOENT;
}

static pid_t holder_of(int lock)
{
	struct flock holder = { .l_type = F_WRLCK };
	if (fcntl(lock, F_GETLK, &holder) < 0 || holder.l_type == F_UNLCK)
		return -1;
	return holder.l_pid > 0 ? holder.l_pid : 0;
}

bool ts_process_holding(const char *lock, pid_t *pid_ret)
{
	ts_cleanup_close int fd = open(lock, O_RDONLY | O_CLOEXEC);
	pid_t pid = fd < 0 ? -1 : holder_of(fd);
	/* Asked again, since it may just have ended. */
	if (pid > 0 && !holds_on_this_machine(pid, fd))
		pid = holder_of(fd) < 0 ? -1 : 0;
	if (pid >= 0)
		*pid_ret = pid;
	return pid >= 0;
}

bool ts_process_has_other_mounts(pid_t pid)
{
	struct stat its, own;
	return proc_has_our_pids() && stat_of_process(pid, "ns/mnt", &its) &&
	       stat("/proc/self/ns/mnt", &own) == 0 && !ts_same_file(&its, &own);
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
