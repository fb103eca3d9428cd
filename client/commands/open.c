#include <strings.h>

#include "client/browser.h"
#include "client/command.h"
#include "client/console.h"
#include "client/files/companion_paths.h"
#include "client/files/modules.h"
#include "client/http/session.h"
#include "client/jobs/job.h"
#include "client/jobs/order.h"

static const struct ts_flag flags[] = {
	{ .name = "target", .value = "FILE", .help = "the release build, for the orderfile" },
	{ .name = "build-id",
	  .value = "ID",
	  .help = "the stored binary of a trace with one module" },
	{ .name = "kind", .value = "KIND", .help = "the trace's format, if it is not detected" },
	{ .name = "no-browser", .help = "only print the link" },
	{ 0 },
};

static bool is_url(const char *address)
{
	return strncasecmp(address, "http", strlen("http")) == 0;
}

/* An anonymous caller's link holds a session of its own, and so opens this run's files alone. */
static struct ts_error *choose_session(struct ts_client *client, const char **ret)
{
	if (!is_url(ts_server_name(client->server)))
		return NULL;
	ts_cleanup_json json_t *status = NULL;
	struct ts_error *err = ts_server_call(client->server, "GET", "/v1/status", &status);
	if (ts_text_equal(ts_text_of(ts_json_member(status, "caller")), TS_TEXT("anonymous"))) {
		ts_session_start_anew();
		*ret = ts_session_header() + strlen(TS_SESSION_HEADER);
	}
	return err;
}

/* A browser cannot reach a unix socket. The daemon then opens a port, and gives a secret for it. */
static struct ts_error *find_page(struct ts_client *client, json_t **ret)
{
	const char *address = ts_server_name(client->server);
	if (is_url(address))
		return (*ret = json_pack("{ss}", "url", address)) ? NULL : &ts_enomem;
	struct ts_error *err = ts_server_call(client->server, "POST", "/v1/links", ret);
	if (err)
		return err;
	const char *url = ts_json_member(*ret, "url");
	if (ts_json_member(*ret, "token") &&
	    ts_text_starts_with(ts_text_of(url), TS_TEXT("http://")))
		return NULL;
	return ts_server_confused(client->server);
}

static void add_module(struct ts_buffer *query, const char *name, const char *id)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer pair = { 0 };
	ts_buffer_format(&pair, "%s=%s", name, id);
	if (ts_buffer_c_string(&pair))
		ts_query_add(query, "module", pair.data);
	query->failed |= pair.failed;
}

/* The trace then has its names wherever it is opened from. If the daemon refuses, the link names
 * the binaries, and the page shows what is wrong with them. */
static bool store_bindings(struct ts_client *client, const struct ts_sent_trace *sent,
			   json_t *modules)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_format(&target, "/v1/traces/%s",
			 ts_json_member(sent->trace.description, "trace_id"));
	ts_cleanup_json json_t *changes = json_pack("{sO}", "modules", modules);
	ts_cleanup_free char *body = json_dumps(changes, JSON_COMPACT);
	struct ts_http_request request = {
		.method = "PATCH",
		.target = body ? ts_buffer_c_string(&target) : NULL,
		.content_type = "application/json",
		.parts = &(struct ts_body_part){ .text = ts_text_of(body) },
		.part_count = 1,
		.verb = "indexing the binaries of",
		.subject = sent->trace.file.name,
	};
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	ts_cleanup_error struct ts_error *err = ts_server_send(client->server, &request, &response);
	return !err;
}

static struct ts_error *add_binaries(struct ts_client *client, const struct ts_sent_trace *sent,
				     struct ts_buffer *link)
{
	const json_t *modules = json_object_get(sent->trace.description, "modules");
	const char *stored = ts_arguments_get(&client->arguments, "build-id", NULL);
	const char *sole = ts_json_member(json_array_get(modules, 0), "name");
	if (stored && (json_array_size(modules) != 1 || !sole))
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"--build-id serves a trace with one module, and this has %zu",
			json_array_size(modules));
	ts_cleanup_json json_t *bound =
		stored ? json_pack("{ss}", sole, stored) : json_incref(sent->bindings.digests);
	if (stored && !bound)
		return &ts_enomem;
	const char *name;
	const json_t *id;
	if (json_object_size(bound) && !store_bindings(client, sent, bound))
		json_object_foreach (bound, name, id)
			add_module(link, name, json_string_value(id));

	struct ts_error *err = ts_order_add_target(client, link);
	return err || json_array_size(modules) < 2 ? err : ts_order_add_module(client, link);
}

static struct ts_error *show(struct ts_client *client, const char *link, bool has_secret)
{
	struct ts_error *err;
	if ((err = ts_output_write(&client->output, ts_text_of(link))) ||
	    (err = ts_output_write(&client->output, TS_TEXT("\n"))) ||
	    ts_arguments_is(&client->arguments, "no-browser", "true"))
		return err;
	ts_cleanup_error struct ts_error *failure = ts_browser_open(link, has_secret);
	if (failure)
		ts_say_warning("%s; open the link yourself, or set $BROWSER", failure->message);
	return NULL;
}

/* The page could show nothing of a text without frames, unless that is asked for. */
static struct ts_error *prepare(struct ts_arguments *arguments)
{
	if (ts_arguments_get(arguments, "kind", NULL))
		return NULL;
	return ts_arguments_set(arguments, "needs-frames", "true", 0);
}

static struct ts_error *run(struct ts_client *client)
{
	ts_cleanup(ts_sent_trace_deinit) struct ts_sent_trace sent = { 0 };
	ts_cleanup_json json_t *page = NULL;
	struct ts_error *err;
	const char *session = NULL;
	if ((err = choose_session(client, &session)) || (err = ts_job_send(client, &sent)) ||
	    (err = find_page(client, &page)))
		return err;
	struct ts_text url = ts_text_of(ts_json_member(page, "url"));
	ts_text_cut_suffix(&url, TS_TEXT("/"));
	ts_cleanup(ts_buffer_deinit) struct ts_buffer link = { 0 };
	ts_buffer_format(&link, "%.*s/#/trace/%s", TS_TEXT_ARGS(url),
			 ts_json_member(sent.trace.description, "trace_id"));
	if ((err = add_binaries(client, &sent, &link)))
		return err;
	const char *secret = ts_json_member(page, "token");
	if (secret)
		ts_query_add(&link, "token", secret);
	if (session)
		ts_query_add(&link, "session", session);
	return ts_buffer_c_string(&link) ? show(client, link.data, secret || session) : &ts_enomem;
}

const struct ts_command ts_open_command = {
	.name = "open",
	.usage = "TRACE",
	.summary = "look at a trace or profile in the browser",
	.description =
		"Sends TRACE ('-' is stdin) and its binaries as symbolize does, prints the link "
		"to\n"
		"its page, and starts $BROWSER or xdg-open. For a daemon on a unix socket, such "
		"as\n"
		"the private one, the link holds a secret and works on this machine alone.\n"
		"The files are stored as cache. For a link that lasts, or that a colleague can\n"
		"open, choose Share on the page.\n",
	.examples = "  tracesymc open perf.data\n"
		    "  tracesymc open app.trace\n"
		    "  tracesymc open -e app xray-log.app.Ab12cd\n"
		    "  tracesymc open -e app-traced --target app start.log\n",
	.flags = { ts_module_flags, flags, ts_companion_flags, ts_client_flags },
	.operand = "TRACE",
	.min_operands = 1,
	.max_operands = 1,
	.prepare = prepare,
	.run = run,
};
