/* tracesym-tracer: `tracesymc record` starts it, as channel.h says. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client/console.h"
#include "client/recorder/set_id.h"
#include "client/tracer/channel.h"
#include "client/tracer/tracer.h"

static const struct ts_flag flags[] = {
	{ .name = "module", .value = "PATTERN", .traits = TS_FLAG_REPEATS },
	{ 0 },
};

/* The program inherits our seccomp filter, which may kill it for these calls. */
static bool may_use_keys(void)
{
	if (prctl(PR_GET_SECCOMP) <= 0)
		return true;
	pid_t trial = fork();
	if (trial == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
		_exit(key < 0 || pkey_mprotect(NULL, 0, PROT_READ | PROT_EXEC, key) < 0);
	}
	int status;
	return trial > 0 && waitpid(trial, &status, 0) == trial && status == 0;
}

static struct ts_error *map_recording(struct ts_tracer *tracer)
{
	struct ts_recording_header header;
	if (pread(STDOUT_FILENO, &header, sizeof(header), 0) != sizeof(header) ||
	    !ts_is_recording(&header))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "this program is for 'tracesymc record' to run");
	void *memory = mmap(NULL, header.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
			    STDOUT_FILENO, 0);
	if (memory == MAP_FAILED)
		return ts_error_errno(errno, "cannot map the recording (--max-size)");
	tracer->recording = tracer->files.recording = memory;
	return NULL;
}

/* A script may well start a program with hooks. If it does not, `record` tells of this at the end.
 */
static void explain_refusal(struct ts_tracer *tracer, const char *program, int cause)
{
	char path[PATH_MAX];
	tracer->recording->losses |= TS_LOSS_NO_TRACING;
	if (ts_find_on_path(program, path) && !ts_may_have_hooks(path))
		ts_say_warning("%s cannot be traced here (ptrace: %s), so only code that was built "
			       "with -finstrument-functions is recorded",
			       program, strerror(cause));
}

static void warn_of_unmet_modules(const struct ts_code_files *files)
{
	size_t position = 0;
	for (const char *pattern;
	     (pattern = ts_arguments_next(&files->client->arguments, "module", &position));)
		if (ts_string_set_find(&files->matched_modules, ts_text_of(pattern)) ==
		    TS_NOT_FOUND)
			ts_say_warning("no file that was loaded matches --module %s", pattern);
}

static struct ts_error *trace(struct ts_tracer *tracer, const char *program)
{
	struct ts_error *err = map_recording(tracer);
	if (err)
		return err;
	/* Each process takes a descriptor. */
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	signal(SIGCHLD, SIG_DFL);
	bool may_guard = may_use_keys();
	pid_t pid = getpid();
	if (!ts_channel_send(STDIN_FILENO, &pid, sizeof(pid)) ||
	    !ts_channel_receive(STDIN_FILENO, &pid, sizeof(pid)))
		return NULL;
	int cause = ts_tracer_attach(tracer, pid, may_guard);
	if (cause)
		explain_refusal(tracer, program, cause);
	ts_channel_send(STDIN_FILENO, "", 1);
	if (!cause) {
		ts_tracer_run(tracer, STDIN_FILENO);
		warn_of_unmet_modules(&tracer->files);
	}
	ts_channel_send(STDIN_FILENO, "", 1);
	ts_tracer_linger(tracer, STDIN_FILENO);
	return NULL;
}

int main(int argc, char **argv)
{
	struct ts_client client;
	ts_client_init(&client);
	program_invocation_short_name = "tracesymc"; /* That is what the user ran. */
	struct ts_tracer tracer = { .files.client = &client };
	struct ts_arguments *arguments = &client.arguments;
	struct ts_error *err = ts_arguments_parse(arguments, argc, argv,
						  (ts_flag_tables){ flags, ts_client_flags });
	if (!err && !(err = ts_client_open(&client)))
		err = trace(&tracer, arguments->operand_count ? arguments->operands[0] : "");
	ts_tracer_deinit(&tracer);
	return ts_client_finish(&client, err);
}
