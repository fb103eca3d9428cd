#include "client/command.h"
#include "client/console.h"
#include "client/service/private_daemon.h"

static struct ts_error *run(struct ts_client *client)
{
	if (ts_server_is_named(client->server))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "stop ends only the private daemon, not %s; use --server "
				       "private, or stop that one where it was started",
				       ts_server_name(client->server));
	bool was_running = false;
	struct ts_error *err = ts_private_daemon_stop(&was_running);
	if (!err && !was_running)
		ts_say("the private daemon is not running");
	return err;
}

const struct ts_command ts_stop_command = {
	.name = "stop",
	.summary = "stop the private daemon",
	.description =
		"Stops the private daemon and waits until it has gone. What it has stored stays,\n"
		"and the next command starts it again. Left alone, it exits after half an hour\n"
		"without work.\n",
	.examples = "  tracesymc stop\n",
	.flags = { ts_client_flags },
	.run = run,
};
