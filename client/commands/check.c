#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/files/modules.h"
#include "client/jobs/job.h"
#include "client/jobs/order.h"

static const struct ts_flag flags[] = {
	{ .name = "max-ratio",
	  .value = "RATIO",
	  .help = "of pages touched to the least possible (1.15)",
	  .traits = TS_FLAG_JOB },
	{ .name = "max-pages",
	  .value = "N",
	  .help = "the most pages that any one trace may touch",
	  .traits = TS_FLAG_JOB },
	{ .name = "format",
	  .value = "text|json",
	  .help = "json lists every function that is out of place",
	  .traits = TS_FLAG_JOB },
	{ 0 },
};

static struct ts_error *run(struct ts_client *client)
{
	return ts_order_run(client, "/v1/orderfile/check", "text", NULL);
}

const struct ts_command ts_check_command = {
	.name = "check",
	.usage = "TRACE...",
	.summary = "count the pages of a binary that traces touch",
	.description =
		"Prints how many pages of code the traced functions lie on, the least that could\n"
		"hold them, and the functions that are out of place. --target is the build to\n"
		"judge, if it is not the one that was traced.\n"
		"\n"
		"Exits with 1 if all traces together touch more than RATIO times the least (one\n"
		"page more is always allowed), or if one of them exceeds --max-pages.\n",
	.examples = "  tracesymc check --target app-ordered start.log\n"
		    "  tracesymc check -e app-traced --target app --max-pages 120 traces/*\n",
	.flags = { ts_module_flags, ts_order_flags, flags, ts_job_flags, ts_companion_flags,
		   ts_client_flags },
	.operand = "TRACE",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = run,
};
