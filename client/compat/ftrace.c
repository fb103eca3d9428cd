/* ftrace.py: a call tree with names. */
#include <errno.h>
#include <stdio.h>

#include "client/compat/compat.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "input", 0, "FILE", "the call tree", .traits = 0 },
	{ "depth", 0, "N", "print calls down to this depth; 0 is all", TS_JOB },
	{ "exclude-symbol", 0, "RE", "drop calls by function or file", TS_JOB_LIST },
	{ "exclude-module", 0, "RE", "drop calls by module", TS_JOB_LIST },
	{ "verbose", 0, "X", "does nothing", .traits = 0 },
	{ 0 },
};
/* clang-format on */

/* These wait for the first byte of the result, so that a failure is the only line on stderr. */
static struct ts_error *report_progress(struct ts_output *output, struct ts_text bytes)
{
	fputs("Reading input file.\nParsing input file.\nFiltering modules.\n"
	      "Running llvm-symbolizer.\nPrinting call tree.\n",
	      stderr);
	output->filter = NULL;
	return ts_output_write(output, bytes);
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	const char *input = ts_arguments_get(arguments, "input", NULL);
	if (!input)
		return ts_error_format(TS_ERROR_BAD_OPTION, "--input is missing");
	const char *given = ts_arguments_get(arguments, "depth", "0");
	char *end, depth[24];
	errno = 0;
	snprintf(depth, sizeof(depth), "%lld", strtoll(given, &end, 10));
	if (errno || end == given || ts_text_trim(ts_text_of(end)).size)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--depth takes a whole number, not '%s'", given);
	client->output.filter = report_progress;
	struct ts_error *err = ts_arguments_set(arguments, "depth", depth, TS_FLAG_JOB);
	return err ? err : ts_compat_symbolize(client, "ftrace.py", input);
}

const struct ts_command ts_ftrace_drop_in = {
	.name = "ftrace.py",
	.usage = "--input FILE [--depth N] [--exclude-symbol RE]... [--exclude-module RE]...",
	.description = "Prints a call tree with the function, file and line of each call.\n"
		       "An RE must match at the start; it drops a call and all that it calls.\n"
		       "'tracesymc symbolize' does the same, and more.\n",
	.flags = { flags, ts_compat_flags },
	.run = run,
};
