#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/files/perf_files.h"
#include "client/jobs/binary_job.h"
#include "client/jobs/order.h"
#include "client/jobs/samples.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "exe", 'e', "FILE", .help = "the binary that the profile is for" },
	{ "build-id", 0, "ID", .help = "a stored binary instead" },
	{ "prefix", 0, "PREFIX", "read the lines that begin with '# PREFIX: ' (FDATA)", TS_JOB },
	{ "no-lbr", 0, NULL, "begin with the line no_lbr, as samples must", TS_JOB },
	{ "no-redefine", 0, NULL, "of symbols with one name, use the first", TS_JOB },
	{ "on-missing", 0, "fail|continue", "continue drops records with unknown symbols", TS_JOB },
	{ "format", 0, "text|json", "text is what BOLT reads", TS_JOB },
	{ 0 },
};
/* clang-format on */

static struct ts_error *run(struct ts_client *client)
{
	const struct ts_arguments *arguments = &client->arguments;
	ts_cleanup(ts_local_file_close) struct ts_local_file input = { 0 };
	struct stat status;
	if (stat(arguments->operands[0], &status) == 0 && S_ISDIR(status.st_mode))
		return ts_order_run(client, "/v1/fdata", "text", NULL); /* Of perf's --threads. */
	bool is_profile = false;
	struct ts_error *err = ts_open_trace_input(arguments->operands[0], &input);
	if (!err && !(err = ts_is_profile(client, &input, &is_profile)) && is_profile)
		return ts_order_run(client, "/v1/fdata", "text", &input);
	return err ? err
		   : ts_fdata_job_run(client, ts_arguments_get(arguments, "exe", NULL), &input);
}

const struct ts_command ts_fdata_command = {
	.name = "fdata",
	.usage = "[-e FILE | --build-id ID] INPUT",
	.summary = "make a BOLT profile from samples, or from directives in a source file",
	.description =
		"If INPUT ('-' is stdin) is a CPU profile, such as perf.data, prints the samples\n"
		"of one binary for llvm-bolt --data. Otherwise prints the records that follow\n"
		"'# FDATA: ' or '// FDATA: ', with the offset or address of each #name#:\n"
		"\n"
		"  1 main #call# 1 parse 0 MISPREDICTIONS COUNT    a branch\n"
		"  1 main #loop# COUNT                             a sample, for --no-lbr\n"
		"  B #call# #parse# COUNT MISPREDICTIONS           pre-aggregated\n"
		"\n"
		"A static function is written NAME/FILE/N, as in parse/main.c/1.\n",
	.examples = "  tracesymc fdata -e app -o app.fdata perf.data\n"
		    "  tracesymc fdata -e app -o app.fdata app.s\n"
		    "  tracesymc fdata -e app --prefix SAMPLES --no-lbr app.s\n",
	.flags = { flags, ts_sample_flags, ts_companion_flags, ts_client_flags },
	.operand = "INPUT",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
