#include "client/jobs/crashes.h"
#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/jobs/job.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "format", 0, "text|json", "text unless given", TS_JOB },
	{ "depth", 0, "N", "how many functions a signature has; 3 unless given", TS_JOB },
	{ "examples", 0, "N", "how many files to name for each group; in text, 3", TS_JOB },
	{ "exclude-symbol", 0, "PATTERN", "also pass over these functions or files", TS_JOB_LIST },
	{ "exclude-module", 0, "PATTERN", "also pass over these modules", TS_JOB_LIST },
	{ 0 },
};
/* clang-format on */

static struct ts_error *prepare(struct ts_arguments *arguments)
{
	return ts_arguments_set_default(arguments, "format", "text");
}

const struct ts_command ts_crashes_command = {
	.name = "crashes",
	.usage = "FILE|DIR...",
	.summary = "say which crash logs, cores and minidumps show the same bug",
	.description =
		"Groups crashes by their signature: the first three functions of the crashing\n"
		"stack, apart from those of libc, sanitizers and signal handlers. A signature has\n"
		"no addresses or lines, so it holds across builds. The largest group comes first.\n"
		"Files without a crash are counted apart.\n"
		"\n"
		"Binaries are found as for symbolize. If logs have no build-ids, give each "
		"release\n"
		"with -e, and each log gets the one that fits it.\n"
		"A PATTERN is a Perl-style regular expression that must match at the start.\n",
	.examples = "  tracesymc crashes /var/crash/app\n"
		    "  tracesymc crashes -e 1.4/app -e 1.5/app reports/*.log\n"
		    "  tracesymc crashes --exclude-symbol 'check_failed' --format json ci-logs\n",
	.flags = { ts_module_flags, flags, ts_log_flags, ts_job_flags, ts_companion_flags,
		   ts_client_flags },
	.operand = "FILE",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.prepare = prepare,
	.run = ts_crashes_run,
};
