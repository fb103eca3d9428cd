#include <errno.h>
#include <fcntl.h>

#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/files/modules.h"
#include "client/jobs/job.h"
#include "client/jobs/log_filter.h"
#include "client/jobs/samples.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "format", 0, "text|json|folded|top|pprof|compare|compare-json", "see above",
	  .traits = TS_FLAG_JOB | TS_FLAG_OPEN },
	{ "top", 0, "N", "top, compare: how many functions to list", TS_JOB },
	{ "sort", 0, "self|total", "top, compare: the column that ranks them", TS_JOB },
	{ "fail-above", 0, "PERCENT", "compare: exit with 1 if anything grew by more", TS_JOB },
	{ "normalize", 0, NULL, "compare: scale BASELINE to the weight of TRACE", TS_JOB },
	{ "baseline-exe", 0, "FILE", .help = "compare: the program of BASELINE" },
	{ "per-thread", 0, NULL, "folded, pprof: keep the threads apart", TS_JOB },
	{ "depth", 0, "N", "print calls down to this depth; 0 is all", TS_JOB },
	{ "exclude-symbol", 0, "PATTERN", "drop calls by function or file", TS_JOB_LIST },
	{ "exclude-module", 0, "PATTERN", "drop calls by module", TS_JOB_LIST },
	{ "inlines", 'i', NULL, "print inlined frames (the default, but for calls)", TS_JOB },
	{ "no-inlines", 0, NULL, "leave inlined frames out", TS_JOB, "inlines", "false" },
	{ "lines", 0, NULL, "print files and lines; top then ranks lines", TS_JOB },
	{ "no-lines", 0, NULL, "print names only", TS_JOB, "lines", "false" },
	{ "demangle", 'C', TS_JOB },
	{ "no-demangle", 0, NULL, "print linkage names", TS_JOB, "demangle", "false" },
	{ 0 },
};
/* clang-format on */

static struct ts_error *prepare(struct ts_arguments *arguments)
{
	static char standard_input[] = "-";
	static char *operands[] = { standard_input };
	if (!arguments->operand_count) {
		if (isatty(STDIN_FILENO))
			return ts_error_format(TS_ERROR_BAD_OPTION, "TRACE is missing");
		arguments->operands = operands;
		arguments->operand_count = 1;
	}
	bool has_baseline = arguments->operand_count == 2;
	if (!has_baseline && ts_arguments_get(arguments, "baseline-exe", NULL))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--baseline-exe is for two traces; give the baseline first");
	return ts_arguments_set_default(arguments, "format", has_baseline ? "compare" : "text");
}

/* Anything else needs the whole input, or shows nothing before its end anyway. */
static bool can_filter(const struct ts_client *client)
{
	const struct ts_arguments *arguments = &client->arguments;
	return ts_arguments_is(arguments, "format", "text") && !client->output.target &&
	       arguments->operand_count == 1 && !ts_arguments_get(arguments, "build-id", NULL);
}

static struct ts_error *run(struct ts_client *client)
{
	const char *path = client->arguments.operands[0];
	bool is_stdin = strcmp(path, "-") == 0;
	struct stat status;
	if (!can_filter(client) ||
	    (!is_stdin && (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode))))
		return ts_job_run(client, &(struct ts_job){ .route = "/v1/symbolize" });
	struct ts_error *err = ts_modules_check_flags(&client->arguments);
	if (err || is_stdin)
		return err ? err : ts_filter_log(client, STDIN_FILENO, "standard input");
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? ts_error_errno(errno, "cannot open %s", path)
		      : ts_filter_log(client, fd, path);
}

const struct ts_command ts_symbolize_command = {
	.name = "symbolize",
	.usage = "[[BASELINE] TRACE]",
	.summary = "print a trace, profile, core or crash log with names",
	.description =
		"Prints TRACE (or stdin) with the function, file and line of each call.\n"
		"Any other text is a log: the frames of sanitizers, backtrace(3), the kernel,\n"
		"systemd-coredump, valgrind and many others get names, and the rest is kept.\n"
		"A pipe is answered live.\n"
		"Of a core or a minidump, it prints the signal and the stack of each thread.\n"
		"Every input can also be written in these formats:\n"
		"\n"
		"  top       the heaviest functions (the text of a profile, such as perf.data)\n"
		"  folded    each distinct stack, for flame graphs\n"
		"  pprof     for pprof and its viewers\n"
		"  compare   TRACE against BASELINE (the default for two)\n"
		"\n"
		"A module's binary is the one given with --module or -e, or else the file at the\n"
		"path in the trace. Calls into a module that has no binary print as ??.\n"
		"A PATTERN is a Perl-style regular expression that must match at the start; it\n"
		"drops a call and all that it calls.\n",
	.examples =
		"  tracesymc symbolize app.trace\n"
		"  ./app 2>&1 | tracesymc symbolize\n"
		"  tracesymc symbolize -e build/app --depth 3 --exclude-symbol 'std::' app.trace\n"
		"  tracesymc symbolize --sysroot rootfs --format folded -o app.folded app.trace\n"
		"  tracesymc symbolize core\n"
		"  tracesymc symbolize --top 20 perf.data\n"
		"  tracesymc symbolize --fail-above 10 old.data new.data\n",
	.flags = { ts_module_flags, flags, ts_log_flags, ts_sample_flags, ts_job_flags,
		   ts_companion_flags, ts_client_flags },
	.operand = "TRACE",
	.max_operands = 2,
	.prepare = prepare,
	.run = run,
};
