/* xray_to_optrack: an XRay log as WiredTiger's OpTrack files. */
#include "client/compat/compat.h"
#include "client/jobs/optrack.h"
#include "client/jobs/xray.h"
#include "common/elf_identity.h"

static struct ts_error *run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	const char *program = arguments->operands[0];
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	struct ts_error *err = ts_local_file_open(program, &file);
	if (err)
		return err;
	ts_cleanup_error struct ts_error *not_elf = ts_check_elf(file.fd, program);
	if ((err = ts_arguments_set(arguments, not_elf ? "map" : "exe", program, 0)) ||
	    (err = ts_arguments_set(arguments, "format", "optrack", TS_FLAG_JOB)))
		return err;
	arguments->operands++;
	arguments->operand_count--;
	client->is_drop_in = true;
	return ts_optrack_unpack(client, ".", ts_xray_job_run);
}

const struct ts_command ts_xray_to_optrack_drop_in = {
	.name = "xray_to_optrack",
	.usage = "PROGRAM LOG",
	.description = "Writes each thread of the XRay log LOG to the file optrack_PID_TID.\n"
		       "PROGRAM is the program that was traced, or its map in YAML.\n"
		       "'tracesymc xray --format optrack' does the same, and more.\n",
	.flags = { ts_compat_flags },
	.operand = "PROGRAM or LOG",
	.min_operands = 2,
	.max_operands = 2,
	.run = run,
};
