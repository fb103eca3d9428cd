#include "client/record/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "client/path.h"
#include "client/record/tracing.h"
#include "common/clock.h"
#include "common/file.h"

/* A shell's exit statuses. */
enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL_BASE = 128,
};

static sigset_t watched_signals(void)
{
	static const int numbers[] = { SIGCHLD, SIGUSR1, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < TS_ARRAY_SIZE(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

/* A name for a descriptor of ours that any descendant can open, whichever of its own it closes. */
static struct ts_error *path_for_descendants(int fd, char **ret)
{
	ts_cleanup_free char *self = realpath("/proc/self", NULL);
	if (!self)
		return ts_error_errno(errno, "recording needs /proc, which cannot be read");
	*ret = ts_path_format("%s/fd/%d", self, fd);
	return *ret ? NULL : &ts_enomem;
}

/* LD_PRELOAD cannot quote its separators. The descriptor that stands in stays open. */
static struct ts_error *find_library(char **ret)
{
	ts_cleanup_free char *path = NULL;
	struct ts_error *err = ts_find_installed(TS_LIBEXECDIR, "libtracesym-recorder.so", &path);
	if (err || !strpbrk(path, " :$")) {
		*ret = ts_steal(path);
		return err;
	}
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? ts_error_errno(errno, "cannot read %s", path)
		      : path_for_descendants(fd, ret);
}

bool ts_prepend_to_variable(const char *name, const char *item)
{
	const char *old = getenv(name);
	ts_cleanup_free char *list =
		old && *old ? ts_path_format("%s:%s", item, old) : strdup(item);
	return list && setenv(name, list, true) == 0;
}

struct ts_error *ts_prepare_environment(int recording_fd)
{
	struct ts_error *err;
	ts_cleanup_free char *library = NULL;
	ts_cleanup_free char *recording = NULL;
	if ((err = find_library(&library)) ||
	    (err = path_for_descendants(recording_fd, &recording)))
		return err;
	/* AddressSanitizer refuses to start behind a preloaded library, lest that hide malloc(). */
	bool is_set = setenv(TS_RECORDING_VARIABLE, recording, true) == 0 &&
		      ts_prepend_to_variable("LD_PRELOAD", library) &&
		      ts_prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
	return is_set ? NULL : &ts_enomem;
}

/* @p failed gets the errno if the program cannot be run. */
__attribute__((noreturn)) static void become(const struct ts_program *program,
					     const sigset_t *blocked, int failed)
{
	signal(SIGPIPE, program->ignores_sigpipe ? SIG_IGN : SIG_DFL);
	signal(SIGCHLD, program->ignores_sigchld ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, blocked, NULL);
	if (program->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	ts_await_tracer(program);
	execvp(program->arguments[0], program->arguments);
	int cause = errno;
	ts_error_destroy(ts_write_all(failed, &cause, sizeof(cause), "a pipe"));
	_exit(EXIT_CANNOT_RUN);
}

struct ts_error *ts_program_start(struct ts_program *program)
{
	const char *name = program->arguments[0];
	int failed[2];
	if (pipe2(failed, O_CLOEXEC) < 0)
		return ts_error_errno(errno, "cannot run %s", name);
	ts_cleanup_close int reader = failed[0];
	sigset_t watched = watched_signals(), blocked;
	sigprocmask(SIG_BLOCK, &watched, &blocked);
	program->ignores_sigchld = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	prctl(PR_SET_CHILD_SUBREAPER, 1); /* Processes that the program leaves behind come to us. */
	program->pid = fork();
	if (program->pid == 0)
		become(program, &blocked, failed[1]);
	int cause = errno;
	close(failed[1]);
	if (program->pid > 0 && read(reader, &cause, sizeof(cause)) <= 0)
		return NULL;
	program->exit_status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	if (cause == ENOENT && !strchr(name, '/') && access(name, X_OK) == 0)
		return ts_error_format(TS_ERROR_NOT_FOUND, "%s is not on PATH; write ./%s", name,
				       name);
	return ts_error_errno(cause, "cannot run %s", name);
}

static void reap(struct ts_program *program)
{
	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid != program->pid)
			continue;
		program->pid = 0;
		program->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		program->exit_status = WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status)
							   : WEXITSTATUS(status);
	}
	program->has_children = pid == 0;
}

void ts_program_watch(struct ts_program *program, int64_t nanoseconds)
{
	sigset_t watched = watched_signals();
	struct timespec timeout = ts_timespec(nanoseconds);
	siginfo_t info;
	int number = sigtimedwait(&watched, &info, nanoseconds < 0 ? NULL : &timeout);
	if (number == SIGCHLD) {
		reap(program);
	} else if (number == SIGUSR1) {
		program->stop_requested = true;
	} else if (number > 0) {
		/* The terminal sends its keys to the program too. */
		bool is_key = info.si_code == SI_KERNEL && number != SIGHUP;
		program->is_abandoned |= is_key && program->is_done;
		program->waits_for_children = false;
		if (program->pid && !is_key)
			kill(program->pid, number);
	}
	program->is_done = !program->pid && !(program->waits_for_children && program->has_children);
}
