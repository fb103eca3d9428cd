#include "client/record/tracing.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "client/console.h"
#include "client/tracer/channel.h"
#include "common/file.h"

#ifdef __x86_64__
#define HAS_TRACER true
#else
#define HAS_TRACER false
#endif

static bool add_flag(struct ts_string_vector *words, const char *flag, const char *value)
{
	return ts_string_vector_append(words, flag) && ts_string_vector_append(words, value);
}

static bool list_arguments(const struct ts_program *program, struct ts_string_vector *words)
{
	const char *value = ts_arguments_get(program->options, "server", NULL);
	bool is_listed = ts_string_vector_append(words, TS_TRACER_PROGRAM) &&
			 (!value || add_flag(words, "--server", value));
	for (size_t position = 0;
	     (value = ts_arguments_next(program->options, "module", &position));)
		is_listed &= add_flag(words, "--module", value);
	return is_listed && add_flag(words, "--", program->arguments[0]) &&
	       ts_string_vector_append(words, NULL);
}

/* In a session of its own, no signal for the job reaches it. As an orphan, neither it nor a daemon
 * that it starts counts among the processes that the program leaves behind. */
__attribute__((noreturn)) static void become_tracer(const char *path, const char **words,
						    int channel, int recording)
{
	pid_t pid = setsid() < 0 ? -1 : fork();
	if (pid > 0)
		_exit(EXIT_SUCCESS);
	unsetenv("LD_PRELOAD");
	unsetenv(TS_RECORDING_VARIABLE);
	if (pid == 0 && dup2(channel, STDIN_FILENO) >= 0 && dup2(recording, STDOUT_FILENO) >= 0) {
		closefrom(STDERR_FILENO + 1);
		execv(path, (char *const *)words);
	}
	ts_say("cannot run %s: %s", path, strerror(errno));
	_exit(EXIT_FAILURE);
}

struct ts_error *ts_start_tracer(struct ts_recording *recording, struct ts_program *program)
{
	if (!HAS_TRACER) {
		recording->header->losses |= TS_LOSS_NO_TRACING;
		return NULL;
	}
	ts_cleanup_free char *path = NULL;
	ts_cleanup(ts_string_vector_deinit) struct ts_string_vector words = { 0 };
	struct ts_error *err = ts_find_installed(TS_LIBEXECDIR, TS_TRACER_PROGRAM, &path);
	if (err || !list_arguments(program, &words))
		return err ? err : &ts_enomem;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return ts_error_errno(errno, "cannot start %s", path);
	ts_cleanup_close int channel = ends[0];
	pid_t middle = fork();
	if (middle == 0)
		become_tracer(path, words.data, ends[1], recording->fd);
	int cause = errno;
	close(ends[1]);
	if (middle < 0)
		return ts_error_errno(cause, "cannot start %s", path);
	TEMP_FAILURE_RETRY(waitpid(middle, NULL, 0));
	if (!ts_channel_receive(channel, &program->tracer, sizeof(program->tracer)))
		return ts_error_format(TS_ERROR_UNAVAILABLE, "%s did not start", path);
	program->tracer_channel = ts_steal_fd(&channel);
	return NULL;
}

void ts_await_tracer(const struct ts_program *program)
{
	if (!program->tracer)
		return;
	prctl(PR_SET_PTRACER, program->tracer); /* Yama allows only ancestors otherwise. */
	pid_t pid = getpid();
	if (ts_channel_send(program->tracer_channel, &pid, sizeof(pid)))
		ts_channel_receive(program->tracer_channel, &(char){ 0 }, 1);
}

struct ts_error *ts_stop_tracer(struct ts_recording *recording, struct ts_program *program)
{
	(void)recording;
	if (!program->tracer)
		return NULL;
	ts_cleanup_close int channel = program->tracer_channel;
	program->tracer = 0;
	shutdown(channel, SHUT_WR);
	if (!ts_channel_receive(channel, &(char){ 0 }, 1))
		return ts_error_format(TS_ERROR_UNAVAILABLE, TS_TRACER_PROGRAM
				       " was killed and left its breakpoints, which end the "
				       "program at its next first call; record again");
	/* Its exit lets go of the threads that are in a system call. */
	ts_channel_receive(channel, &(char){ 0 }, 1);
	return NULL;
}
