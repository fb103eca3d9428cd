/* xray_to_optrack: an XRay log as WiredTiger's OpTrack files. */
#include <elf.h>

#include "client/compat/compat.h"
#include "client/jobs/job.h"
#include "client/jobs/optrack.h"
#include "common/file.h"

static struct ts_error *is_elf(const char *path, bool *ret)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	char magic[SELFMAG] = { 0 };
	size_t size;
	struct ts_error *err = ts_local_file_open(path, &file);
	if (!err)
		err = ts_read_at(file.fd, magic, sizeof(magic), 0, path, &size);
	*ret = memcmp(magic, ELFMAG, SELFMAG) == 0;
	return err;
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	const char *program = arguments->operands[0];
	bool is_program;
	struct ts_error *err;
	if ((err = is_elf(program, &is_program)) ||
	    (err = ts_arguments_set(arguments, is_program ? "exe" : "map", program, 0)) ||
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
