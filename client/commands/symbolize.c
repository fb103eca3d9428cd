#include "client/command.h"
#include "client/companion_paths.h"
#include "client/job.h"
#include "client/modules.h"

#define JOB .traits = TS_FLAG_JOB
#define JOB_LIST .traits = (TS_FLAG_JOB | TS_FLAG_REPEATS)
/* clang-format off */
static const struct ts_flag flags[] = {
	{ "format", 0, "text|json|folded", "folded is for flame graphs", JOB },
	{ "depth", 0, "N", "print calls down to this depth; 0 is all", JOB },
	{ "exclude-symbol", 0, "PATTERN", "drop calls by function or file", JOB_LIST },
	{ "exclude-module", 0, "PATTERN", "drop calls by module", JOB_LIST },
	{ "inlines", 'i', NULL, "print inlined frames", JOB },
	{ "no-inlines", JOB, "inlines", "false" },
	{ "lines", 0, NULL, "print files and lines (the default for text)", JOB },
	{ "no-lines", 0, NULL, "print names only", JOB, "lines", "false" },
	{ "demangle", 'C', JOB },
	{ "no-demangle", 0, NULL, "print linkage names", JOB, "demangle", "false" },
	{ 0 },
};
/* clang-format on */

static struct ts_error *run(struct ts_client *client)
{
	const char *format = ts_arguments_get(&client->arguments, "format", "text");
	struct ts_error *err = ts_arguments_set(&client->arguments, "format", format, TS_FLAG_JOB);
	return err ? err : ts_job_run(client, "/v1/symbolize");
}

const struct ts_command ts_symbolize_command = {
	.name = "symbolize",
	.usage = "TRACE",
	.summary = "print a trace with names in place of addresses",
	.description =
		"Prints TRACE ('-' is stdin) with the function, file and line of each call.\n"
		"A module's binary is the one given with --module or -e, or else the file at the\n"
		"path in the trace. Calls into a module that has no binary print as ??.\n"
		"A PATTERN is a Perl-style regular expression that must match at the start; it "
		"drops\n"
		"a call and all that it calls.\n",
	.examples =
		"  tracesymc symbolize app.trace\n"
		"  tracesymc symbolize -e build/app --depth 3 --exclude-symbol 'std::' app.trace\n"
		"  tracesymc symbolize --sysroot rootfs --format folded -o app.folded app.trace\n",
	.flags = { ts_module_flags, flags, ts_job_flags, ts_companion_flags, ts_client_flags },
	.operand = "TRACE",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
