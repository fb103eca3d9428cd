/* The drop-in for BOLT's link_fdata.py. */
#include <stdio.h>

#include "client/compat/compat.h"
#include "client/console.h"
#include "client/jobs/binary_job.h"
#include "client/line_reader.h"

enum link_operand {
	INPUT,
	OBJFILE,
	OUTPUT,
	PREFIX,
	OPERAND_COUNT
};

static const struct ts_flag flags[] = {
	{ .name = "nmtool", .value = "NM", .help = "accepted and unused" },
	{ .name = "no-lbr", .help = "begin with the line no_lbr", .traits = TS_FLAG_JOB },
	{ .name = "no-redefine",
	  .help = "of symbols with one name, use the first",
	  .traits = TS_FLAG_JOB },
	{ .name = "synthetic", .help = "accepted; NAME@plt is always known" },
	{ 0 },
};

static struct ts_error *redirect(struct ts_client *client, const char *path)
{
	ts_output_deinit(&client->output);
	return ts_output_init(&client->output, path);
}

/* Tests that expect a failure look for the original's words. */
static void quote_line(const struct ts_local_file *input, uint64_t number)
{
	ts_cleanup(ts_line_reader_deinit) struct ts_line_reader reader = { .fd = input->fd,
									   .name = input->name };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer shown = { 0 };
	ts_cleanup_error struct ts_error *err = NULL;
	if (lseek(input->fd, 0, SEEK_SET) < 0)
		return;
	while (reader.line_number < number && !reader.at_end &&
	       !(err = ts_line_reader_fill(&reader)))
		for (struct ts_text line; ts_line_reader_next(&reader, &line);)
			if (reader.line_number == number)
				ts_append_printable(&shown, ts_text_trim(line));
	fprintf(stderr, "ERROR: unexpected input:\n%.*s\n", TS_TEXT_ARGS(ts_buffer_view(&shown)));
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	char **operands = arguments->operands;
	ts_cleanup(ts_local_file_close) struct ts_local_file input = { 0 };
	struct ts_error *err = NULL;
	if (arguments->operand_count > PREFIX)
		err = ts_arguments_set(arguments, "prefix", operands[PREFIX], TS_FLAG_JOB);
	if (err || (err = ts_local_file_open_input(operands[INPUT], &input)) ||
	    (err = redirect(client, operands[OUTPUT])))
		return err;
	err = ts_fdata_job_run(client, operands[OBJFILE], &input);
	if (err && err->code == TS_ERROR_BAD_TRACE && strstr(err->message, "unexpected input"))
		quote_line(&input, err->line);
	return err;
}

const struct ts_command ts_link_fdata_drop_in = {
	.name = "link_fdata.py",
	.usage = "INPUT OBJFILE OUTPUT [PREFIX] [--nmtool NM] [--no-lbr] [--no-redefine]",
	.description = "Writes the records that follow '# PREFIX: ' in INPUT to OUTPUT, with the "
		       "offset or\n"
		       "address in OBJFILE of each #name#. PREFIX is FDATA unless given.\n",
	.flags = { flags, ts_compat_flags },
	.operand = "INPUT, OBJFILE or OUTPUT",
	.min_operands = PREFIX,
	.max_operands = OPERAND_COUNT,
	.run = run,
};
