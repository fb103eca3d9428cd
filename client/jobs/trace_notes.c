#include "client/jobs/trace_notes.h"

#include <strings.h>

#include "client/console.h"
#include "client/http/multipart.h"
#include "client/path.h"
#include "common/json_writer.h"

/* clang-format off */
const struct ts_flag ts_trace_note_flags[] = {
	{ "title", 0, "TEXT", .help = "what lists and the page call the trace" },
	{ "build-id", 0, "ID", .help = "the stored binary of a trace with one module" },
	{ "kind", 0, "KIND", .help = "the trace's format, if it is not detected" },
	{ "format", 0, "text|json", .help = "json has the members trace_id and url" },
	{ 0 },
};
/* clang-format on */

struct ts_error *ts_send_trace_notes(struct ts_client *client, const struct ts_sent_trace *sent,
				     const char *method, const char *suffix, json_t **ret)
{
	static const char *const options[][2] = { { "title", "title" },
						  { "build-id", "build_id" } };
	ts_cleanup_free char *target = ts_path_format(
		"/v1/traces/%s%s", ts_json_member(sent->trace.description, "trace_id"), suffix);
	struct ts_http_request request = { .method = method,
					   .target = target,
					   .verb = "checking",
					   .subject = sent->trace.file.name };
	ts_cleanup(ts_multipart_deinit) struct ts_multipart body = { 0 };
	ts_multipart_add_modules(&body, sent->bindings.digests);
	for (size_t i = 0; i < TS_ARRAY_SIZE(options); i++) {
		const char *value = ts_arguments_get(&client->arguments, options[i][0], NULL);
		if (value)
			ts_multipart_add_option(&body, options[i][1], value);
	}
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err =
		body.parts.size || body.failed ? ts_multipart_attach(&body, &request) : NULL;
	if (err || (err = ts_server_send(client->server, &request, &response)))
		return err;
	*ret = ts_response_json(&response);
	size_t i;
	const json_t *warning;
	json_array_foreach (json_object_get(*ret, "warnings"), i, warning)
		if (json_is_string(warning))
			ts_say_warning("%s", json_string_value(warning));
	return ts_json_member(*ret, "trace_id") ? NULL : ts_server_confused(client->server);
}

struct ts_error *ts_print_trace_link(struct ts_client *client, const char *trace_id,
				     const char *link_id)
{
	/* A unix socket has no address that a browser could open, but commands take such a link. */
	const char *server = ts_server_name(client->server);
	struct ts_text base =
		ts_text_of(strncasecmp(server, "http", strlen("http")) == 0 ? server : "");
	ts_text_cut_suffix(&base, TS_TEXT("/"));
	ts_cleanup_free char *url = ts_path_format("%.*s/#/trace/%s", TS_TEXT_ARGS(base), link_id);
	if (!url)
		return &ts_enomem;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	struct ts_json json = { .out = &out };
	if (ts_arguments_is(&client->arguments, "format", "json")) {
		ts_json_begin_object(&json, NULL);
		ts_json_string(&json, "trace_id", trace_id);
		ts_json_string(&json, "url", url);
		ts_json_end_object(&json);
	} else {
		ts_append_printable(&out, ts_text_of(base.size ? url : trace_id));
	}
	ts_buffer_char(&out, '\n');
	return ts_output_drain(&client->output, &out);
}
