#include "daemon/resolve/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/processors.h"
#include "common/sanitizer.h"
#include "daemon/index/protocol.h"

enum {
	MAX_MESSAGE_BYTES = 64 << 10,
	/* A file is mapped and closed before the next is received. */
	MAX_DESCRIPTORS = 32,
	ADDED_NICENESS = 10
};
#define MAX_OUTPUT_BYTES (UINT64_C(8) << 30)
#define WATCH_INTERVAL (100 * TS_MILLISECOND)

/* The daemon's environment may hold secrets, so the child gets only what it needs to start. */
static void choose_environment(char **chosen, size_t capacity)
{
	static const char *const passed[] = { "LD_LIBRARY_PATH=", "ASAN_OPTIONS=",
					      "LSAN_OPTIONS=",	  "TSAN_OPTIONS=",
					      "UBSAN_OPTIONS=",	  (TS_PROCESSORS_VARIABLE "=") };
	size_t count = 0;
	for (char **variable = environ; *variable; variable++)
		for (size_t i = 0; i < TS_ARRAY_SIZE(passed) && count + 1 < capacity; i++)
			if (strncmp(*variable, passed[i], strlen(passed[i])) == 0)
				chosen[count++] = *variable;
	chosen[count] = NULL;
}

static int spawn(const char *path, const char *mode, const char *flag, const int standard_fds[3],
		 pid_t *ret)
{
	char *environment[8], *arguments[] = { (char *)path, (char *)mode, (char *)flag, NULL };
	choose_environment(environment, TS_ARRAY_SIZE(environment));

	sigset_t no_signals;
	sigemptyset(&no_signals);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &no_signals);
	/* In a group of its own, it does not take a Ctrl-C that is meant for the daemon. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	int status = 0;
	for (int fd = 0; fd < 3 && !status; fd++)
		status = posix_spawn_file_actions_adddup2(&actions, standard_fds[fd], fd);
	if (!status && !(status = posix_spawn_file_actions_addclosefrom_np(&actions, 3)))
		status = posix_spawn(ret, path, &actions, &attributes, arguments, environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return status;
}

static void lower_limit(pid_t pid, enum __rlimit_resource resource, uint64_t value)
{
	/* Fails only where the limit is lower already, or the process has gone. */
	prlimit(pid, resource, &(struct rlimit){ value, value }, NULL);
}

struct ts_error *ts_child_init(struct ts_child *child, const char *path, const char *mode,
			       int output_fd, struct ts_child_limits limits)
{
	*child = (struct ts_child){ limits, ts_now() + limits.timeout, 0, -1, -1, false };
	int input[2], messages[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, input) < 0)
		return ts_error_errno(errno, "cannot start the indexer");
	child->input = input[1];
	ts_cleanup_close int its_input = input[0];
	if (pipe2(messages, O_CLOEXEC) < 0)
		return ts_error_errno(errno, "cannot start the indexer");
	child->messages = messages[0];
	ts_cleanup_close int its_messages = messages[1];

	int status = spawn(path, mode, limits.allows_unconfined ? TS_ALLOW_UNCONFINED : NULL,
			   (int[]){ its_input, output_fd, its_messages }, &child->pid);
	if (status)
		return ts_error_errno(status, "cannot start %s", path);
	/* It has been sent no file yet, so the limits come in time. */
	if (!TS_SANITIZED) /* Shadow memory takes terabytes. */
		lower_limit(child->pid, RLIMIT_DATA, limits.memory);
	lower_limit(child->pid, RLIMIT_NOFILE, MAX_DESCRIPTORS);
	lower_limit(child->pid, RLIMIT_FSIZE, limits.output ? limits.output : MAX_OUTPUT_BYTES);
	lower_limit(child->pid, RLIMIT_CPU,
		    (limits.timeout / TS_SECOND + 1) * sysconf(_SC_NPROCESSORS_CONF));
	if (!limits.is_urgent)
		setpriority(PRIO_PROCESS, child->pid,
			    getpriority(PRIO_PROCESS, 0) + ADDED_NICENESS);
	return NULL;
}

static int reap(struct ts_child *child)
{
	int status = 0;
	while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	child->pid = 0;
	return status;
}

void ts_child_deinit(struct ts_child *child)
{
	if (child->pid > 0) {
		kill(child->pid, SIGKILL);
		reap(child);
	}
	ts_closep(&child->input);
	ts_closep(&child->messages);
}

static struct ts_error *wait_until_ready(const struct ts_child *child, int fd, short events)
{
	for (int64_t left; (left = child->deadline - ts_now()) > 0;) {
		struct pollfd watched[] = { { fd, events, 0 },
					    { child->limits.stop_fd, POLLIN, 0 } };
		struct timespec timeout =
			ts_timespec(left < WATCH_INTERVAL ? left : WATCH_INTERVAL);
		if (ppoll(watched, 2, &timeout, NULL) < 0 && errno != EINTR)
			return ts_error_errno(errno, "cannot wait for the indexer");
		if (watched[1].revents)
			return ts_error_format(TS_ERROR_UNAVAILABLE,
					       "the daemon is stopping; try again");
		if (watched[0].revents)
			return NULL;
		struct ts_error *err =
			child->limits.watch ? child->limits.watch(child->limits.context) : NULL;
		if (err)
			return err;
	}
	return ts_error_format(
		TS_ERROR_INDEXER_FAILED,
		"the indexer timed out after %g s; raise the daemon's --index-timeout",
		(double)child->limits.timeout / TS_SECOND);
}

struct ts_error *ts_child_send(struct ts_child *child, const char *role, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct iovec text = { (char *)role, strlen(role) };
	struct msghdr message = { .msg_iov = &text,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));

	struct ts_error *err = wait_until_ready(child, child->input, POLLOUT);
	/* If it has gone, ts_child_finish() will say why. */
	if (!err && sendmsg(child->input, &message, MSG_NOSIGNAL) < 0 && errno != EPIPE &&
	    errno != ECONNRESET)
		return ts_error_errno(errno, "cannot pass a file to the indexer");
	return err;
}

struct ts_error *ts_child_write(struct ts_child *child, int fd, struct ts_text bytes)
{
	while (bytes.size) {
		struct ts_error *err = NULL;
		ssize_t count = write(fd, bytes.data, bytes.size);
		if (count >= 0)
			bytes = ts_text_skip(bytes, count);
		else if (errno == EAGAIN || errno == EINTR)
			err = wait_until_ready(child, fd, POLLOUT);
		else if (errno != EPIPE || !(err = ts_child_finish(child)))
			err = ts_error_errno(errno, "cannot write to the indexer");
		if (err)
			return err;
	}
	return NULL;
}

static struct ts_error *read_messages(struct ts_child *child, struct ts_buffer *messages)
{
	for (;;) {
		struct ts_error *err = wait_until_ready(child, child->messages, POLLIN);
		if (err)
			return err;
		char bytes[4096];
		ssize_t count = read(child->messages, bytes, sizeof(bytes));
		if (count <= 0)
			return count ? ts_error_errno(errno, "cannot read from the indexer") : NULL;
		if (messages->size < MAX_MESSAGE_BYTES)
			ts_buffer_append(messages, bytes, count);
	}
}

/* The error that the last line states, if it does. */
static struct ts_error *parse_error(struct ts_buffer *messages)
{
	while (messages->size && messages->data[messages->size - 1] == '\n')
		messages->size--;
	char *text = ts_buffer_c_string(messages);
	if (!text)
		return &ts_enomem;
	char *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
	char *separator = strstr(line, ": ");
	if (!separator)
		return NULL;
	enum ts_error_code code;
	*separator = '\0';
	bool known = ts_error_code_parse(line, &code);
	*separator = ':';
	if (known && code == TS_ERROR_NO_MEMORY)
		return ts_error_format(TS_ERROR_INDEXER_FAILED,
				       "the indexer ran out of memory; raise the daemon's "
				       "--index-memory-limit, or use a machine with more");
	return known ? ts_error_format(code, "%s", separator + 2) : NULL;
}

struct ts_error *ts_child_finish(struct ts_child *child)
{
	ts_closep(&child->input);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer messages = { 0 };
	struct ts_error *err = read_messages(child, &messages);
	if (err)
		return err;
	int status = reap(child);
	if (status == 0)
		return NULL;
	if (WIFEXITED(status) && WEXITSTATUS(status) == 1 && (err = parse_error(&messages)))
		return err;

	ts_log("the indexer failed with wait status %#x: %.*s", (unsigned)status,
	       TS_TEXT_ARGS(ts_buffer_view(&messages)));
	if (WIFEXITED(status))
		return ts_error_format(TS_ERROR_INDEXER_FAILED,
				       "the indexer exited with status %d; see the daemon's log",
				       WEXITSTATUS(status));
	int number = WTERMSIG(status);
	child->crashed = number == SIGSEGV || number == SIGABRT || number == SIGILL ||
			 number == SIGFPE || number == SIGTRAP;
	return ts_error_format(TS_ERROR_INDEXER_FAILED, "the indexer %s (%s); %s",
			       child->crashed ? "crashed" : "was killed", sigdescr_np(number),
			       child->crashed ? "check the file with readelf, and report the crash"
					      : "try again, and check the machine's free memory");
}
