#include "client/command.h"
#include "client/console.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "label", 0, "KEY=VALUE", "the builds that have this label", TS_JOB_LIST },
	{ "revoke", 0, NULL, "end the exemption", TS_JOB, "exempt", "false" },
	{ 0 },
};
/* clang-format on */

static struct ts_error *run(struct ts_client *client)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, "/v1/builds");
	ts_arguments_append_query(&client->arguments, &target);
	ts_cleanup_json json_t *reply = NULL;
	struct ts_error *err =
		ts_server_call(client->server, "PATCH", ts_buffer_c_string(&target), &reply);
	if (err)
		return err;
	json_int_t count = json_integer_value(json_object_get(reply, "builds"));
	ts_say("%" JSON_INTEGER_FORMAT " %s %sexempt from the retention", count,
	       count == 1 ? "build is" : "builds are",
	       json_is_true(json_object_get(reply, "exempt")) ? "" : "no longer ");
	return NULL;
}

const struct ts_command ts_exempt_command = {
	.name = "exempt",
	.usage = "--label KEY=VALUE...",
	.summary = "keep a build beyond the daemon's --retention",
	.description =
		"The files of each build that has all the labels stay until they are deleted.\n"
		"After --revoke, the build's retention period starts anew.\n",
	.examples = "  tracesymc exempt --label build=1234\n"
		    "  tracesymc exempt --revoke --label release=1.0\n",
	.flags = { flags, ts_client_flags },
	.run = run,
};
