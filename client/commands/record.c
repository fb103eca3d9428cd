#include <inttypes.h>

#include "client/command.h"
#include "client/console.h"
#include "client/record/kind.h"
#include "common/clock.h"

/* How soon the trace is written after the program itself has stopped the recording. */
#define POLL_INTERVAL (50 * TS_MILLISECOND)

#define ROW(name) &ts_##name##_record_kind,
static const struct ts_record_kind *const kinds[] = { TS_RECORD_KINDS(ROW) };

#define CHOICE(name) "|" #name
/* clang-format off */
static const struct ts_flag flags[] = {
	{ "kind", 0, &TS_RECORD_KINDS(CHOICE)[1], .help = "what to record; see above" },
	{ "duration", 0, "TIME", .help = "stop recording after TIME, as in 500ms or 2s" },
	{ "depth", 0, "N", .help = "leave out calls deeper than N (default 10000)" },
	{ "module", 0, "PATTERN", "set breakpoints only in files of that name or path",
	  .traits = TS_FLAG_REPEATS },
	{ "max-size", 0, "SIZE", .help = "the most memory for the calls (default 1G)" },
	{ "wait-children", 0, NULL, .help = "go on until all that PROGRAM starts has ended" },
	{ "from", 0, "FILE", .help = "run nothing; read what TRACESYM_RECORD=FILE made" },
	{ 0 },
};
/* clang-format on */

struct record_run {
	struct ts_client *client;
	const char *subject; /* The program, or the file of --from. */
	const struct ts_record_kind *kind;
	struct ts_program program;
	struct ts_recording recording;
	bool stopped_early;
};

static const struct ts_record_kind *chosen_kind(const struct ts_arguments *arguments)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (ts_arguments_is(arguments, "kind", kinds[i]->name))
			return kinds[i];
	return kinds[0];
}

/* The duration is 0 if there is none. */
static struct ts_error *read_options(const struct ts_arguments *arguments,
				     const struct ts_record_kind *kind,
				     struct ts_recording_options *options, int64_t *duration_ret)
{
	const char *value;
	uint64_t depth = TS_DEFAULT_RECORDING_DEPTH;
	options->size = TS_DEFAULT_RECORDING_SIZE;
	*duration_ret = 0;
	options->kind = kind->recorded;
	if ((value = ts_arguments_get(arguments, "duration", NULL)) &&
	    (!ts_parse_duration(ts_text_of(value), duration_ret) || *duration_ret <= 0))
		return ts_bad_flag_value("duration", "a time such as 500ms or 2s", value);
	if ((value = ts_arguments_get(arguments, "max-size", NULL)) &&
	    (!ts_parse_size(ts_text_of(value), &options->size) ||
	     !ts_is_recording_size(options->size)))
		return ts_bad_flag_value("max-size", "a size from 64K to 32G", value);
	if ((value = ts_arguments_get(arguments, "depth", NULL)) &&
	    (!ts_parse_decimal(ts_text_of(value), &depth) || !depth ||
	     depth > TS_MAX_RECORDING_DEPTH))
		return ts_bad_flag_value("depth", "a number from 1 to 1000000", value);
	if (value && !kind->takes_depth)
		return ts_error_format(TS_ERROR_BAD_OPTION, "--depth is not for --kind %s",
				       kind->name);
	if (ts_arguments_get(arguments, "module", NULL) && !kind->takes_modules)
		return ts_error_format(TS_ERROR_BAD_OPTION, "--module is not for --kind %s",
				       kind->name);
	options->max_depth = depth;
	return NULL;
}

static void warn_of_losses(const struct ts_recording *recording)
{
	const struct ts_recording_header *header = recording->header;
	uint32_t losses = header->losses;
	if (losses & TS_LOSS_FULL)
		ts_say_warning("the recording is full, and later calls are missing; raise %s",
			       recording->fd ? "--max-size" : "TRACESYM_RECORD_MAX_SIZE");
	if (losses & TS_LOSS_NO_SPACE)
		ts_say_warning("the disk or the memory ran out, and later calls are missing");
	if (losses & TS_LOSS_NO_MEMORY)
		ts_say_warning("calls are missing where the program could map no more memory");
	if (losses & TS_LOSS_TOO_DEEP)
		ts_say_warning("calls deeper than %" PRIu32 " levels are left out (--depth)",
			       header->max_depth);
	if (losses & TS_LOSS_NO_MODULE)
		ts_say_warning("calls to code that the dynamic linker does not know are left out");
	if (losses & TS_LOSS_COROUTINES)
		ts_say_warning("calls on a process's stacks after the first %d are left out",
			       TS_MAX_COROUTINES);
	if (losses & TS_LOSS_SLEDS)
		ts_say_warning(
			"calls are missing where XRay's sleds could not be patched; that "
			"needs a readable file from Clang 11 or later, and leave to change code");
	if (losses & TS_LOSS_SLEDS_TAKEN)
		ts_say_warning("the program drives XRay itself, and calls after its __xray_patch() "
			       "or __xray_unpatch() are missing; read the log that it writes");
	if (losses & TS_LOSS_LONG_EVENT)
		ts_say_warning("events of more than 1 MiB are left out");
	if (losses & TS_LOSS_NAMESPACE)
		ts_say_warning("the program used dlmopen(), and calls in the libraries of its new "
			       "namespaces are left out; load them with dlopen() while recording");
	if (losses & TS_LOSS_DEEP_BINDING)
		ts_say_warning(
			"calls in a library that was loaded with RTLD_DEEPBIND are left out; "
			"link it with libtracesym-recorder.so");
}

static struct ts_error *warn_of_set_id_programs(const struct ts_recording *recording)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector offsets = { 0 };
	struct ts_error *err = ts_recording_list(recording, TS_BLOCK_SET_ID, &offsets);
	for (size_t i = 0; !err && i < offsets.size; i++) {
		const struct ts_set_id_block *block = ts_recording_at(recording, offsets.data[i]);
		size_t room = TS_BLOCK_SIZE(block->head) - sizeof(*block);
		ts_say_warning("%.*s is set-uid or set-gid, or has capabilities, so it ran "
			       "unrecorded, as did all that it started; record as its owner",
			       (int)strnlen(block->path, room), block->path);
	}
	return err;
}

static struct ts_error *explain_no_calls(const struct record_run *state)
{
	const char *reason = "build the program with ";
	const char *flag = "";
	const char *own = state->kind->explain_no_calls
				  ? state->kind->explain_no_calls(&state->recording)
				  : NULL;
	if (own)
		reason = own;
	else if (state->recording.header->losses & TS_LOSS_NAMESPACE)
		reason = "no instrumented code ran outside the namespaces of dlmopen()";
	else if (!state->recording.header->joined)
		reason = "the recorder did not start in it; a static program must link "
			 "libtracesym-recorder.a, and a set-uid one cannot be recorded";
	else {
		flag = state->kind->build_flag;
		if (state->stopped_early)
			reason = "the recording stopped first, or the program was not built with ";
	}
	return ts_error_format(TS_ERROR_BAD_TRACE, "no call was recorded from %s: %s%s",
			       state->subject, reason, flag);
}

/* A long trace takes a while, and signals must be heard meanwhile. */
static struct ts_error *flush(void *context, struct ts_buffer *buffer)
{
	struct record_run *state = context;
	if (state->program.arguments)
		ts_program_watch(&state->program, 0);
	if (state->program.is_abandoned)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "interrupted while writing the trace");
	return ts_output_drain(&state->client->output, buffer);
}

static struct ts_error *write_trace(struct record_run *state)
{
	struct ts_recording *recording = &state->recording;
	struct ts_stream stream = { .flush = flush, .context = state };
	uint64_t count = 0;
	warn_of_losses(recording);
	struct ts_error *err = warn_of_set_id_programs(recording);
	if (!err && !(err = state->kind->write(recording, &stream, &count)))
		err = count ? ts_output_drain(&state->client->output, &stream.buffer)
			    : explain_no_calls(state);
	ts_buffer_deinit(&stream.buffer);
	return err;
}

static void wait_for_stop(struct record_run *state, int64_t duration)
{
	struct ts_program *program = &state->program;
	struct ts_recording_header *header = state->recording.header;
	int64_t start = ts_now();
	while (!program->is_done && !program->stop_requested && !header->stopped) {
		int64_t left = duration ? duration - (ts_now() - start) : POLL_INTERVAL;
		if (left <= 0)
			break;
		ts_program_watch(program, left < POLL_INTERVAL ? left : POLL_INTERVAL);
	}
	state->stopped_early = atomic_exchange(&header->stopped, true) || !program->is_done;
	if (!state->stopped_early && program->has_children)
		ts_say_warning("%s left processes running, whose later calls are missing; "
			       "--wait-children waits for them",
			       state->subject);
}

/* The program may run for days yet, so the output is settled and the outcome told now. Takes
 * @p err over. */
static struct ts_error *conclude_early(struct record_run *state, struct ts_error *err)
{
	struct ts_client *client = state->client;
	if (err || (err = ts_output_commit(&client->output)))
		client->exit_status = EXIT_FAILURE;
	ts_say("%s; %s runs on", err ? err->message : "the trace is written", state->subject);
	ts_error_destroy(err);
	ts_recording_discard(&state->recording);
	ts_output_deinit(&client->output);
	return ts_output_init(&client->output, NULL);
}

static struct ts_error *follow(struct record_run *state, int64_t duration)
{
	struct ts_program *program = &state->program;
	wait_for_stop(state, duration);
	struct ts_error *err =
		state->kind->stop ? state->kind->stop(&state->recording, program) : NULL;
	if (!err)
		err = write_trace(state);
	if (!program->is_done)
		err = conclude_early(state, err);
	while (!program->is_done)
		ts_program_watch(program, -1);
	if (program->fatal_signal)
		ts_say("%s ended by signal %d (%s)", state->subject, program->fatal_signal,
		       strsignal(program->fatal_signal));
	return err;
}

static struct ts_error *check_output(const struct record_run *state)
{
	if (!state->kind->is_binary || !isatty(state->client->output.fd))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "a trace of --kind %s is not text; give -o FILE, or a pipe",
			       state->kind->name);
}

static struct ts_error *record(struct record_run *state)
{
	struct ts_error *err;
	struct ts_client *client = state->client;
	struct ts_recording_options options;
	int64_t duration;
	const struct ts_record_kind *kind = state->kind = chosen_kind(&client->arguments);
	if ((err = read_options(&client->arguments, kind, &options, &duration)) ||
	    (err = ts_recording_create(&state->recording, options)))
		return err;
	if ((err = check_output(state)))
		return err;
	state->program = (struct ts_program){
		.arguments = client->arguments.operands,
		.options = &client->arguments,
		.stdout_to_stderr = client->output.fd == STDOUT_FILENO,
		.ignores_sigpipe = client->was_sigpipe_ignored,
		.waits_for_children = ts_arguments_is(&client->arguments, "wait-children", "true"),
	};
	if (!(err = ts_prepare_environment(state->recording.fd)) &&
	    !(kind->prepare && (err = kind->prepare(&state->recording, &state->program))) &&
	    !(err = ts_program_start(&state->program)))
		err = follow(state, duration);
	if (state->program.exit_status)
		client->exit_status = state->program.exit_status;
	return err;
}

static struct ts_error *convert(struct record_run *state)
{
	for (const struct ts_flag *flag = flags; flag->name; flag++)
		if (strcmp(flag->name, "from") != 0 &&
		    ts_arguments_get(&state->client->arguments, flag->name, NULL))
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "--%s cannot change a recording that --from reads",
					       flag->name);
	struct ts_error *err = ts_recording_open(&state->recording, state->subject);
	if (err)
		return err;
	state->stopped_early = state->recording.header->stopped;
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (kinds[i]->recorded == state->recording.header->kind)
			state->kind = kinds[i];
	if (!state->kind)
		return ts_recording_damage(&state->recording, state->recording.header);
	return (err = check_output(state)) ? err : write_trace(state);
}

static struct ts_error *run(struct ts_client *client)
{
	const char *path = ts_arguments_get(&client->arguments, "from", NULL);
	if (!path == !client->arguments.operand_count)
		return ts_error_format(TS_ERROR_BAD_OPTION, "give either PROGRAM or --from; see "
							    "'tracesymc record --help'");
	struct record_run state = { .client = client,
				    .subject = path ? path : client->arguments.operands[0] };
	struct ts_error *err = path ? convert(&state) : record(&state);
	ts_recording_deinit(&state.recording);
	return err;
}

const struct ts_command ts_record_command = {
	.name = "record",
	.usage = "-- PROGRAM [ARGUMENT...]",
	.summary = "run a program and write a trace of its calls",
	.description =
		"Runs PROGRAM and writes a trace of its threads, libraries and child processes,\n"
		"even if it crashes. Without -o the trace goes to stdout, and the program's own\n"
		"stdout to stderr. The exit status is the program's.\n"
		"\n"
		"--kind cygprofile records each function's first call, for an orderfile. It takes\n"
		"any program whose symbols it or the daemon has. --kind calltree, the default,\n"
		"records every call of a program that was built with -finstrument-functions.\n"
		"--kind timed adds each call's times, for 'tracesymc xray'. --kind xray does the "
		"same\n"
		"for a program that was built with -fxray-instrument.\n"
		"\n"
		"The recording stops early after --duration, when tracesymc gets SIGUSR1, or when\n"
		"the program calls tracesym_stop_recording(). The trace is then written at once,\n"
		"and the program runs on.\n",
	.examples = "  tracesymc record -o app.trace -- ./app --its-flag\n"
		    "  tracesymc record --kind cygprofile --duration 2s -o start.log -- ./server\n"
		    "  tracesymc record --kind timed -o app.timed -- ./app\n"
		    "  tracesymc record -- ./app | tracesymc symbolize -\n",
	.flags = { flags, ts_client_flags },
	.operand = "PROGRAM",
	.max_operands = SIZE_MAX,
	.runs_a_program = true,
	.run = run,
};
