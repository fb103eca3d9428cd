#include <inttypes.h>

#include "client/command.h"
#include "client/console.h"

static const struct ts_flag flags[] = {
	{ .name = "format", .value = "text|json", .help = "json is the daemon's own reply" },
	{ 0 },
};

static uint64_t number(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void append_name(struct ts_buffer *out, const char *label, const char *name)
{
	ts_buffer_format(out, "%-10s", label);
	ts_append_printable(out, ts_text_of(name));
	ts_buffer_char(out, '\n');
}

static void append_usage(struct ts_buffer *out, const char *label, const json_t *usage)
{
	ts_buffer_format(out, "%-10s", label);
	ts_append_size(out, number(usage, "bytes"));
	ts_buffer_string(out, " of ");
	ts_append_size(out, number(usage, "limit"));
	ts_buffer_char(out, '\n');
}

static void append_caller(struct ts_buffer *out, const json_t *status)
{
	append_name(out, "caller", ts_json_member(status, "caller"));
	append_name(out, "space", ts_json_member(status, "space"));
	append_name(out, "admin", json_is_true(json_object_get(status, "admin")) ? "yes" : "no");
}

/* @p state is NULL if the daemon has no such server behind it. */
static void append_backend(struct ts_buffer *out, const char *label, const json_t *state)
{
	if (state)
		append_name(out, label, json_is_true(json_object_get(state, "up")) ? "up" : "down");
	if (ts_json_member(state, "problem"))
		append_name(out, "", ts_json_member(state, "problem"));
}

static void append_load(struct ts_buffer *out, const json_t *status)
{
	const json_t *connections = json_object_get(status, "connections");
	const json_t *jobs = json_object_get(status, "jobs");
	ts_buffer_format(out,
			 "load      %" PRIu64 " of %" PRIu64 " connections, %" PRIu64 " of %" PRIu64
			 " long jobs\n",
			 number(connections, "count"), number(connections, "limit"),
			 number(jobs, "count"), number(jobs, "limit"));
}

static void append_sandbox(struct ts_buffer *out, json_t *sandbox)
{
	const char *separator = "sandbox   ", *layer;
	json_t *works;
	json_object_foreach (sandbox, layer, works) {
		ts_buffer_string(out, separator);
		ts_append_printable(out, ts_text_of(layer));
		ts_buffer_string(out, json_is_true(works) ? "" : " MISSING");
		separator = ", ";
	}
	if (json_object_size(sandbox))
		ts_buffer_char(out, '\n');
}

static void append_status(struct ts_buffer *out, const char *server, const json_t *status)
{
	uint64_t seconds = number(status, "uptime_seconds");
	const json_t *indexer = json_object_get(status, "indexer");
	const json_t *results = json_object_get(status, "results");
	append_name(out, "server", server);
	append_name(out, "version", ts_json_member(status, "version"));
	ts_buffer_format(out, "pid       %" PRIu64 "\n", number(status, "pid"));
	ts_buffer_format(out, "uptime    %" PRIu64 "h %02" PRIu64 "m %02" PRIu64 "s\n",
			 seconds / 3600, seconds / 60 % 60, seconds % 60);
	append_caller(out, status);
	ts_buffer_format(out, "binaries  %" PRIu64 "\n", number(status, "binaries"));
	ts_buffer_format(out, "traces    %" PRIu64 "\n", number(status, "traces"));
	if (number(status, "lost_files"))
		ts_buffer_format(out, "lost      %" PRIu64 " (tracesymd --check names the files)\n",
				 number(status, "lost_files"));
	ts_buffer_string(out, "data      ");
	ts_append_size(out, number(status, "data_bytes"));
	ts_buffer_char(out, '\n');
	append_usage(out, "quota", json_object_get(status, "quota"));
	append_usage(out, "cache", json_object_get(status, "cache"));
	append_usage(out, "memory", json_object_get(status, "memory"));
	append_backend(out, "database", json_object_get(status, "database"));
	append_backend(out, "bucket", json_object_get(status, "object_store"));
	append_load(out, status);
	ts_buffer_format(
		out, "indexer   %" PRIu64 " started, %" PRIu64 " running, %" PRIu64 " waiting\n",
		number(indexer, "runs"), number(indexer, "running"), number(indexer, "waiting"));
	append_sandbox(out, json_object_get(status, "sandbox"));
	ts_buffer_format(out, "results   %" PRIu64 " stored, %" PRIu64 " reused\n",
			 number(results, "stored"), number(results, "hits"));
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_http_request request = { .method = "GET", .target = "/v1/status" };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err = ts_server_send(client->server, &request, &response);
	if (err)
		return err;
	ts_cleanup_json json_t *status = ts_response_json(&response);
	if (!ts_json_member(status, "version"))
		return ts_server_confused(client->server);
	if (ts_arguments_is(&client->arguments, "format", "json"))
		return ts_output_drain(&client->output, &response.body);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	append_status(&out, ts_server_name(client->server), status);
	return ts_output_drain(&client->output, &out);
}

const struct ts_command ts_status_command = {
	.name = "status",
	.summary = "show which daemon answers and what it holds",
	.description =
		"Shows the daemon that other commands would use, and what it holds. If that is\n"
		"the private daemon, it is started.\n",
	.examples = "  tracesymc status\n"
		    "  tracesymc status --server unix:/run/tracesym/socket --format json\n",
	.flags = { flags, ts_client_flags },
	.run = run,
};
