#include "client/command.h"
#include "client/files/companion_paths.h"
#include "client/jobs/trace_notes.h"
#include "client/upload/labels.h"

static struct ts_error *run(struct ts_client *client)
{
	ts_cleanup(ts_sent_trace_deinit) struct ts_sent_trace sent = { 0 };
	ts_cleanup_json json_t *noted = NULL;
	struct ts_error *err;
	if ((err = ts_job_send(client, &sent)) ||
	    (err = ts_send_trace_notes(client, &sent, "PATCH", "", &noted)))
		return err;
	const char *id = ts_json_member(sent.trace.description, "trace_id");
	ts_cleanup(ts_buffer_deinit) struct ts_buffer keep = { 0 };
	ts_buffer_format(&keep, "/v1/traces/%s/keep", id);
	ts_arguments_append_query(&client->arguments, &keep);
	err = ts_server_call(client->server, "POST", ts_buffer_c_string(&keep), NULL);
	return err ? err : ts_print_trace_link(client, id, id);
}

const struct ts_command ts_keep_command = {
	.name = "keep",
	.usage = "TRACE",
	.summary = "store a trace with its binaries, to be used by its id",
	.description =
		"Stores TRACE with its title and the binaries of its modules, and prints its "
		"link,\n"
		"or its id for a daemon on a unix socket. Every command takes either in place of\n"
		"the file. As with upload, every caller can read what a token that publishes "
		"keeps.\n",
	.examples = "  tracesymc keep -e app --title 'Before the fix' xray-log.app.Ab12Cd\n"
		    "  tracesymc keep --label build=1234 perf.data\n",
	.flags = { ts_module_flags, ts_trace_note_flags, ts_label_flags, ts_companion_flags,
		   ts_client_flags },
	.operand = "TRACE",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
