#include "client/jobs/xray.h"
#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/jobs/job.h"
#include "client/jobs/optrack.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "exe", 'e', "FILE", "the program that was traced, or its library", .traits = TS_FLAG_REPEATS },
	{ "module", 0, "library#N=FILE", "one of several libraries", .traits = TS_FLAG_REPEATS },
	{ "map", 0, "FILE", "its map in YAML, from llvm-xray extract", .traits = TS_FLAG_REPEATS },
	{ "format", 0, "FORMAT", "one of those above", TS_JOB },
	{ "thread", 0, "[PID:]TID", "keep this thread", TS_JOB_LIST },
	{ "function", 0, "PATTERN", "keep these functions' calls, and what they call", TS_JOB_LIST },
	{ "from", 0, "TIME", "keep calls that end this late or later", TS_JOB },
	{ "to", 0, "TIME", "keep calls that begin this early or earlier", TS_JOB },
	{ "min-duration", 0, "TIME", "keep calls that last this long", TS_JOB },
	{ "slower-than", 0, "TIME", "keep --function's longer calls, and all they call", TS_JOB },
	{ "ticks-per-second", 0, "N", "override the log's tick rate", TS_JOB },
	{ "sort", 0, "KEY", "account, compare: a column, name or id", TS_JOB },
	{ "order", 0, "asc|desc", "account, compare: the direction of --sort", TS_JOB },
	{ "top", 0, "N", "account, compare, slowest, top: how many to list", TS_JOB },
	{ "fail-above", 0, "PERCENT", "compare: exit with 1 if anything grew by more", TS_JOB },
	{ "per-function", 0, NULL, "slowest: list --top calls of each function", TS_JOB },
	{ "per-thread", 0, NULL, "folded, pprof: keep the threads apart", TS_JOB },
	{ "baseline-exe", 0, "FILE", .help = "compare: the program of the first log" },
	{ "baseline-build-id", 0, "ID", "compare: the same, as a stored binary", TS_JOB },
	{ "quote", 0, NULL, "optrack: quote names that hold spaces", TS_JOB },
	{ "demangle", 'C', TS_JOB },
	{ "no-demangle", 0, NULL, "print linkage names", TS_JOB, "demangle", "false" },
	{ 0 },
};
/* clang-format on */

/* For OpTrack files, --output is a folder, which the client must not open as its output. */
static struct ts_error *prepare(struct ts_arguments *arguments)
{
	bool has_baseline = arguments->operand_count == 2;
	if (!has_baseline && ts_arguments_get(arguments, "baseline-exe", NULL))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--baseline-exe is for two logs; give the baseline first");
	const char *output = ts_arguments_get(arguments, "output", ".");
	struct ts_error *err =
		ts_arguments_set_default(arguments, "format", has_baseline ? "compare" : "account");
	if (err || !ts_arguments_is(arguments, "format", "optrack") || strcmp(output, "-") == 0)
		return err;
	err = ts_arguments_set(arguments, "folder", output, 0);
	return err ? err : ts_arguments_set(arguments, "output", "-", 0);
}

static struct ts_error *run(struct ts_client *client)
{
	const char *folder = ts_arguments_get(&client->arguments, "folder", NULL);
	return folder ? ts_optrack_unpack(client, folder, ts_xray_job_run)
		      : ts_xray_job_run(client);
}

const struct ts_command ts_xray_command = {
	.name = "xray",
	.usage = "[-e FILE | --map FILE | --build-id ID] [BASELINE] LOG",
	.summary = "sum up or convert timed calls",
	.description =
		"Reads LOG ('-' is stdin): a trace from 'record --kind timed' or '--kind xray', or "
		"an\n"
		"XRay log in basic, FDR or YAML form, which needs its program. The formats are:\n"
		"\n"
		"  account       the latencies of each function (the default)\n"
		"  slowest       the slowest calls, with their stacks and where the time went\n"
		"  compare       LOG against the log BASELINE (the default for two logs)\n"
		"  folded        stacks with self time, for flame graphs\n"
		"  pprof         stacks with self time and calls, for pprof\n"
		"  top           the functions with the most self time\n"
		"  optrack       a file for each thread, in the folder -o (default .); -o - is a "
		"tar\n"
		"  trace-event   for Perfetto and chrome://tracing\n"
		"  yaml, json    every record\n"
		"\n"
		"For scripts there are account-csv, account-json, slowest-json and compare-json.\n"
		"A TIME is like 250us or 1.5s; --from and --to count from the first record.\n"
		"A PATTERN is a Perl-style regular expression that must match at the start.\n",
	.examples =
		"  tracesymc xray app.timed\n"
		"  tracesymc xray --function request --slower-than 3ms --format folded app.timed\n"
		"  tracesymc xray -e app xray-log.app.Ab12Cd\n"
		"  tracesymc xray -e app --format slowest --function commit app.xray\n"
		"  tracesymc xray --baseline-exe old/app -e app old.xray app.xray\n"
		"  tracesymc xray -e app --format optrack --quote -o optrack/ app.xray\n"
		"  tracesymc xray -e app --format trace-event --to 2s -o app.json app.xray\n",
	.flags = { flags, ts_job_flags, ts_companion_flags, ts_client_flags },
	.operand = "LOG",
	.min_operands = 1,
	.max_operands = 2,
	.prepare = prepare,
	.run = run,
};
