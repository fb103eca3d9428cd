#include "client/files/stored.h"

#include "client/files/modules.h"
#include "client/http/timeouts.h"
#include "client/jobs/job.h"
#include "client/path.h"

enum {
	/* Linkers make none shorter, and `cafe` or `dd` is more likely a mistyped file. */
	LEAST_BUILD_ID_DIGITS = 16
};

static bool parse(const char *word, struct ts_text text, struct ts_id *ret)
{
	struct stat status;
	ts_cleanup_error struct ts_error *err = ts_id_parse(text, ret);
	return !err && strlen(ret->text) >= LEAST_BUILD_ID_DIGITS && lstat(word, &status) < 0;
}

bool ts_names_stored_binary(const char *word, struct ts_id *ret)
{
	struct ts_id id;
	return parse(word, ts_text_of(word), ret ? ret : &id);
}

static struct ts_text without_link(const char *word)
{
	static const char mark[] = "#/trace/";
	const char *id = strstr(word, mark);
	return id ? (struct ts_text){ id + strlen(mark), strcspn(id + strlen(mark), "&?/") }
		  : ts_text_of(word);
}

bool ts_names_stored_trace(const char *word, struct ts_id *ret)
{
	struct ts_id id;
	ret = ret ? ret : &id;
	return parse(word, without_link(word), ret) && ts_id_is_digest(ret->text);
}

struct ts_error *ts_parse_trace_id(const char *word, struct ts_id *ret)
{
	ts_cleanup_error struct ts_error *err = ts_id_parse(without_link(word), ret);
	if (!err && ts_id_is_digest(ret->text))
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_OPTION,
		"'%s' is no trace's id or link; `tracesymc list --traces` shows the ids", word);
}

struct ts_error *ts_describe_stored_binary(struct ts_client *client, const char *id, json_t **ret)
{
	ts_cleanup_free char *target =
		ts_path_format("/v1/binaries/%s?wait=%dms", id, ts_timeouts_wait_option());
	struct ts_error *err = ts_server_call(client->server, "GET", target, ret);
	return err || ts_json_member(*ret, "digest") ? err : ts_server_confused(client->server);
}

struct ts_error *ts_describe_stored_trace(struct ts_client *client, const char *id, json_t **ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	/* A copy that an earlier run has left in the cache must not hide a colleague's names. */
	ts_buffer_format(&target, "/v1/traces/%s?prefer_shared=true", id);
	ts_query_add(&target, "kind", ts_arguments_get(&client->arguments, "kind", NULL));
	ts_query_add_frame_patterns(&target, &client->arguments);
	ts_query_add_excluded_modules(&target, &client->arguments);
	struct ts_error *err =
		ts_server_call(client->server, "GET", ts_buffer_c_string(&target), ret);
	if (err)
		return err;
	struct ts_id checked;
	ts_cleanup_error struct ts_error *fault =
		ts_id_parse(ts_text_of(ts_json_member(*ret, "trace_id")), &checked);
	return fault ? ts_server_confused(client->server) : NULL;
}
