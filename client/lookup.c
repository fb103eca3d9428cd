#include "client/lookup.h"

struct ts_error *ts_lookup_init_file(struct ts_lookup *lookup, struct ts_client *client,
				     const char *path)
{
	ts_cleanup(ts_binary_deinit) struct ts_binary binary = { 0 };
	struct ts_error *err = ts_binary_share(client, path, TS_AS_CACHE, &binary);
	*lookup = (struct ts_lookup){ .client = client, .path = path };
	memcpy(lookup->id.text, binary.digest.text, sizeof(binary.digest));
	return err;
}

struct ts_error *ts_lookup_init_id(struct ts_lookup *lookup, struct ts_client *client,
				   const char *id)
{
	*lookup = (struct ts_lookup){ .client = client };
	return ts_id_parse(ts_text_of(id), &lookup->id);
}

static struct ts_error *attempt(const struct ts_lookup *lookup, struct ts_text addresses)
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
	ts_buffer_string(&target, "/v1/lookup");
	ts_query_add(&target, "build_id", lookup->id.text);
	ts_arguments_append_query(&client->arguments, &target);
	struct ts_request request = { .method = "POST",
				      .target = ts_buffer_c_string(&target),
				      .parts = &(struct ts_body_part){ .text = addresses },
				      .part_count = 1,
				      .output = &client->output,
				      .verb = "indexing",
				      .subject = name };
	if (!request.target)
		return &ts_enomem;
	if ((err = ts_server_send(client->server, &request, &response)))
		return ts_response_blame(&response, err, lookup->path);
	ts_say_warnings_of(&response, lookup->path);
	ts_client_count_misses(client, &response);
	return NULL;
}

struct ts_error *ts_lookup_run(struct ts_lookup *lookup, struct ts_text addresses)
{
	struct ts_error *err = attempt(lookup, addresses);
	if (!err || err->code != TS_ERROR_MISSING || !lookup->path)
		return err;
	ts_error_destroy(err);
	err = ts_lookup_init_file(lookup, lookup->client, lookup->path);
	return err ? err : attempt(lookup, addresses);
}
