#include "client/jobs/lookup.h"

#include "client/files/stored.h"
#include "client/files/upload_lock.h"

static void finish_upload(struct ts_watchdog *watchdog)
{
	const struct ts_lookup *lookup = watchdog->context;
	struct ts_client *client = lookup->client;
	ts_cleanup(ts_sent_binary_deinit) struct ts_sent_binary binary = { 0 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	client->watchdog = NULL;
	/* The old connection ended in the middle of a request. */
	ts_cleanup_error struct ts_error *err = ts_server_copy(client->server, &client->server);
	if (err || (err = ts_binary_send(client, lookup->path, 0, &binary)))
		return;
	close(watchdog->lock);
	ts_error_destroy(
		ts_binary_await_index(client, binary.digest.text, lookup->path, &response));
}

void ts_lookup_deinit(struct ts_lookup *lookup)
{
	ts_early_lookup_destroy(ts_steal(lookup->early));
}

static struct ts_error *rebuilt(const struct ts_lookup *lookup)
{
	return ts_error_format(
		TS_ERROR_MISMATCH,
		"%s has been rebuilt since its first lookup, and the daemon no longer "
		"has the old file; start again",
		lookup->path);
}

/* The addresses are those of the file that has answered early, if one has. */
static struct ts_error *send_file(struct ts_lookup *lookup)
{
	struct ts_client *client = lookup->client;
	const char *path = lookup->path;
	const struct ts_local_file *lent =
		lookup->early ? ts_early_lookup_file(lookup->early) : NULL;
	ts_cleanup_error struct ts_error *change =
		lent ? ts_local_file_check_unchanged(lent) : NULL;
	if (change)
		return rebuilt(lookup);
	ts_cleanup_close int lock = -1;
	struct ts_error *err = ts_upload_lock_take(client->server, path, &lock);
	if (err)
		return err;
	ts_cleanup(ts_sent_binary_deinit) struct ts_sent_binary binary = { 0 };
	ts_cleanup(ts_watchdog_stop) struct ts_watchdog watchdog = { finish_upload, lookup,
								     .lock = lock };
	client->watchdog = client->is_drop_in ? &watchdog : NULL;
	err = lent ? ts_binary_send_file(client, lent, 0, &binary)
		   : ts_binary_send(client, path, 0, &binary);
	client->watchdog = NULL;
	memcpy(lookup->id.text, binary.digest.text, sizeof(binary.digest));
	if (!err)
		ts_lookup_deinit(lookup);
	return err;
}

struct ts_error *ts_lookup_init_file(struct ts_lookup *lookup, struct ts_client *client,
				     const char *path)
{
	if (!client->is_drop_in && ts_names_stored_binary(path, NULL))
		return ts_lookup_init_id(lookup, client, path);
	*lookup = (struct ts_lookup){ .client = client, .path = path };
	struct ts_error *err = ts_arguments_is(&client->arguments, "format", "json")
				       ? NULL
				       : ts_early_lookup_create(client, path, &lookup->early);
	return err || lookup->early ? err : send_file(lookup);
}

struct ts_error *ts_lookup_init_id(struct ts_lookup *lookup, struct ts_client *client,
				   const char *id)
{
	*lookup = (struct ts_lookup){ .client = client };
	return ts_id_parse(ts_text_of(id), &lookup->id);
}

static void append_extras(const struct ts_arguments *arguments,
			  const struct ts_lookup_extras *extras, struct ts_buffer *target)
{
	if (extras->module_name && ts_arguments_is(arguments, "style", "json"))
		ts_query_add(target, "module_name", extras->module_name);
	if (extras->symbol)
		ts_query_add(target, "symbol", extras->symbol);
	if (extras->kind)
		ts_query_add(target, "kind", extras->kind);
	if (extras->wait)
		ts_query_add(target, "wait", extras->wait);
}

static size_t count_ends(struct ts_text text, bool needs_empty_line)
{
	size_t count = 0;
	for (size_t i = needs_empty_line; i < text.size; i++)
		count += text.data[i] == '\n' && text.data[i - needs_empty_line] == '\n';
	return count;
}

/* A driver would wait for ever for a reply that is missing, and misread all after one too many. */
static bool answers_each(const struct ts_arguments *arguments, struct ts_text addresses,
			 struct ts_text replies)
{
	const char *style = ts_arguments_get(arguments, "style", "llvm");
	bool is_llvm = strcmp(style, "llvm") == 0;
	size_t asked = count_ends(addresses, false), ends = count_ends(replies, is_llvm);
	return replies.size && replies.data[replies.size - 1] == '\n' &&
	       (is_llvm || strcmp(style, "json") == 0 ? ends == asked : ends >= asked);
}

static char *format_target(const struct ts_lookup *lookup, const struct ts_lookup_extras *extras,
			   struct ts_buffer *target)
{
	ts_buffer_string(target, "/v1/lookup");
	ts_query_add(target, "build_id", lookup->early ? NULL : lookup->id.text);
	ts_arguments_append_query(&lookup->client->arguments, target);
	append_extras(&lookup->client->arguments, extras, target);
	return ts_buffer_c_string(target);
}

/* Without @p out, the replies have gone to the client's output. */
static struct ts_error *take_replies(const struct ts_lookup *lookup, struct ts_text addresses,
				     const struct ts_response *response, struct ts_buffer *out)
{
	struct ts_client *client = lookup->client;
	if (out && !answers_each(&client->arguments, addresses, ts_buffer_view(&response->body)))
		return ts_server_confused(client->server);
	if (out)
		ts_buffer_text(out, ts_buffer_view(&response->body));
	/* A symbolizer's stderr lands in the middle of a sanitizer's report. */
	if (out && client->is_drop_in)
		return NULL;
	ts_say_warnings_of(response, lookup->path);
	ts_client_count_misses(client, response);
	return NULL;
}

static struct ts_error *attempt(const struct ts_lookup *lookup, struct ts_text addresses,
				const struct ts_lookup_extras *extras, struct ts_buffer *out)
{
	struct ts_error *err;
	struct ts_client *client = lookup->client;
	const char *name = lookup->path ? lookup->path : lookup->id.text;
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	/* JSON would report a missing or pending binary in its body, which is not read here. */
	if (ts_arguments_is(&client->arguments, "format", "json") &&
	    (err = ts_binary_await_index(client, lookup->id.text, lookup->path, &response)))
		return err;

	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	struct ts_http_request request = { .method = "POST",
					   .target = format_target(lookup, extras, &target),
					   .parts = &(struct ts_body_part){ .text = addresses },
					   .part_count = 1,
					   .output = out ? NULL : &client->output,
					   .verb = "indexing",
					   .subject = name };
	if ((err = ts_server_send(client->server, &request, &response)))
		return ts_response_blame(&response, err, lookup->path);
	return take_replies(lookup, addresses, &response, out);
}

/* If there is no early answer, the file is sent. */
static struct ts_error *attempt_early(struct ts_lookup *lookup, struct ts_text addresses,
				      const struct ts_lookup_extras *extras, struct ts_buffer *out)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	if (!format_target(lookup, extras, &target))
		return &ts_enomem;
	if (!ts_early_lookup_ask(lookup->early, target.data, addresses, &response))
		return send_file(lookup);
	struct ts_error *err =
		out ? NULL
		    : ts_output_write(&lookup->client->output, ts_buffer_view(&response.body));
	return err ? err : take_replies(lookup, addresses, &response, out);
}

/* The addresses are those of the file as it was, so its successor would give wrong names. */
static struct ts_error *send_again(const struct ts_lookup *lookup)
{
	struct ts_lookup now = { .client = lookup->client, .path = lookup->path };
	struct ts_error *err = send_file(&now);
	return err || strcmp(now.id.text, lookup->id.text) == 0 ? err : rebuilt(lookup);
}

struct ts_error *ts_lookup_fetch(struct ts_lookup *lookup, struct ts_text addresses,
				 const struct ts_lookup_extras *extras, struct ts_buffer *out)
{
	struct ts_error *err = lookup->early ? attempt_early(lookup, addresses, extras, out) : NULL;
	if (err || lookup->early)
		return err;
	err = attempt(lookup, addresses, extras, out);
	if (!err || err->code != TS_ERROR_MISSING || !lookup->path)
		return err;
	ts_error_destroy(err);
	err = send_again(lookup);
	return err ? err : attempt(lookup, addresses, extras, out);
}

struct ts_error *ts_lookup_run(struct ts_lookup *lookup, struct ts_text addresses)
{
	return ts_lookup_fetch(lookup, addresses, &(struct ts_lookup_extras){ 0 }, NULL);
}
