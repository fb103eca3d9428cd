#include "client/command.h"
#include "client/console.h"
#include "client/files/companion_paths.h"
#include "client/files/stored.h"
#include "client/jobs/trace_notes.h"
#include "client/path.h"

static const struct ts_flag flags[] = {
	{ .name = "revoke", .help = "take the trace with this id or link back" },
	{ 0 },
};

static struct ts_error *revoke_share(struct ts_client *client)
{
	struct ts_id id;
	struct ts_error *err = ts_parse_trace_id(client->arguments.operands[0], &id);
	if (err)
		return err;
	ts_cleanup_free char *target = ts_path_format("/v1/traces/%s/share", id.text);
	return ts_server_call(client->server, "DELETE", target, NULL);
}

static struct ts_error *run(struct ts_client *client)
{
	if (ts_arguments_is(&client->arguments, "revoke", "true"))
		return revoke_share(client);
	ts_cleanup(ts_sent_trace_deinit) struct ts_sent_trace sent = { 0 };
	ts_cleanup_json json_t *reply = NULL;
	struct ts_error *err;
	if ((err = ts_job_send(client, &sent)) ||
	    (err = ts_send_trace_notes(client, &sent, "POST", "/share", &reply)))
		return err;
	const char *link_id = ts_json_member(reply, "link_id");
	if (!link_id)
		return ts_server_confused(client->server);
	if (strcmp(ts_server_name(client->server), "the private daemon") == 0)
		ts_say_warning("nobody else can reach your private daemon; give the team's with "
			       "--server");
	return ts_print_trace_link(client, ts_json_member(reply, "trace_id"), link_id);
}

const struct ts_command ts_share_command = {
	.name = "share",
	.usage = "(TRACE | --revoke ID)",
	.summary = "give a trace, with its names, to colleagues who have its link",
	.description =
		"Keeps TRACE and its binaries in your own space, and prints a link. Whoever is\n"
		"signed in to the daemon and has the link can view and download the trace, in the\n"
		"browser or by giving the link to a command. They get neither the binaries nor\n"
		"any name that is not in the trace's reports. For a daemon on a unix socket, the\n"
		"trace's id is printed in place of the link.\n",
	.examples = "  tracesymc share -e app --title 'Slow checkout' xray-log.app.Ab12Cd\n"
		    "  tracesymc share --format json perf.data\n"
		    "  tracesymc share --revoke \"$link\"\n",
	.flags = { ts_module_flags, ts_trace_note_flags, flags, ts_companion_flags,
		   ts_client_flags },
	.operand = "TRACE",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
