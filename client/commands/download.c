#include "client/command.h"
#include "client/files/stored.h"
#include "client/path.h"

static struct ts_error *run(struct ts_client *client)
{
	struct ts_id id;
	struct ts_error *err = ts_parse_trace_id(client->arguments.operands[0], &id);
	if (err)
		return err;
	if (isatty(client->output.fd))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "a trace need not be text; give -o FILE, or a pipe");
	ts_cleanup_free char *target = ts_path_format("/v1/traces/%s/bytes", id.text);
	struct ts_http_request request = { .method = "GET",
					   .target = target,
					   .output = &client->output,
					   .verb = "downloading",
					   .subject = id.text };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	return ts_server_send(client->server, &request, &response);
}

const struct ts_command ts_download_command = {
	.name = "download",
	.usage = "ID",
	.summary = "get the bytes of a stored trace",
	.description =
		"Writes the trace with that id or link as it was uploaded, but not compressed.\n",
	.examples = "  tracesymc download -o perf.data \"$link\"\n",
	.flags = { ts_client_flags },
	.operand = "ID",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
