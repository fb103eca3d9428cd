#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/files/modules.h"
#include "client/jobs/job.h"
#include "client/jobs/order.h"
#include "client/jobs/samples.h"

static const struct ts_flag flags[] = {
	{ .name = "format",
	  .value = "symbols|sections|ld-script|json",
	  .help = "for lld (the default), gold, or GNU ld and mold",
	  .traits = TS_FLAG_JOB },
	{ 0 },
};

static struct ts_error *run(struct ts_client *client)
{
	return ts_order_run(client, "/v1/orderfile", "symbols", NULL);
}

const struct ts_command ts_orderfile_command = {
	.name = "orderfile",
	.usage = "TRACE...",
	.summary = "make a linker put the traced functions side by side",
	.description =
		"Prints the functions that ran, in an order under which each TRACE touches few\n"
		"pages. Compile with -ffunction-sections, record the program with 'tracesymc\n"
		"record --kind cygprofile', and link it again with:\n"
		"\n"
		"  symbols    -fuse-ld=lld -Wl,--symbol-ordering-file=FILE\n"
		"  sections   -fuse-ld=gold -Wl,--section-ordering-file=FILE\n"
		"  ld-script  -Wl,-T,FILE\n"
		"\n"
		"To order another build than the one that was traced, give it as --target.\n"
		"A CPU profile gives its hot code first, with callees after their callers.\n"
		"With LTO or --fatal-warnings, give lld -Wl,--no-warn-symbol-ordering too.\n"
		"For mold, first join the objects: ld -r --force-group-allocation -T FILE *.o\n",
	.examples = "  tracesymc orderfile -o app.order start.log\n"
		    "  tracesymc orderfile -e libui.so --format ld-script -o ui.ld traces/*\n"
		    "  tracesymc orderfile -e app -o app.order perf.data\n",
	.flags = { ts_module_flags, ts_order_flags, flags, ts_sample_flags, ts_job_flags,
		   ts_companion_flags, ts_client_flags },
	.operand = "TRACE",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = run,
};
