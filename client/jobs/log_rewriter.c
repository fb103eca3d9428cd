#include "client/jobs/log_rewriter.h"

#include "client/files/modules.h"
#include "client/files/path_search.h"
#include "client/http/multipart.h"
#include "client/http/timeouts.h"
#include "client/jobs/job.h"

enum {
	MAX_KNOWN_PATH_BYTES = 16 << 20
};

void ts_log_rewriter_deinit(struct ts_log_rewriter *rewriter)
{
	json_decref(rewriter->cue_list);
	ts_buffer_deinit(&rewriter->context);
	ts_string_set_deinit(&rewriter->known_paths);
	ts_response_deinit(&rewriter->response);
}

/* @p digests binds modules, and may be NULL. */
static struct ts_error *post(struct ts_log_rewriter *rewriter, struct ts_buffer *target,
			     struct ts_text text, json_t *digests)
{
	const struct ts_body_part parts[] = { { .text = ts_buffer_view(&rewriter->context) },
					      { .text = TS_TEXT("\n") },
					      { .text = text } };
	struct ts_http_request request = { .method = "POST",
					   .target = ts_buffer_c_string(target),
					   .parts = parts,
					   .part_count = TS_ARRAY_SIZE(parts) };
	ts_cleanup(ts_multipart_deinit) struct ts_multipart multipart = { 0 };
	struct ts_error *err = NULL;
	if (json_object_size(digests)) {
		ts_multipart_add_modules(&multipart, digests);
		ts_multipart_add_text(&multipart, "trace", parts, TS_ARRAY_SIZE(parts));
		err = ts_multipart_attach(&multipart, &request);
	}
	return err ? err : ts_server_send(rewriter->client->server, &request, &rewriter->response);
}

static bool take_cues(struct ts_log_rewriter *rewriter, json_t *list)
{
	size_t count = json_array_size(list);
	if (!json_is_array(list) || count > TS_MAX_CUES)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!(rewriter->cue_texts[i] =
			      ts_text_of(json_string_value(json_array_get(list, i))))
			     .size)
			return false;
	rewriter->cue_list = json_incref(list);
	ts_cue_set_init(&rewriter->cues, rewriter->cue_texts, count);
	return true;
}

static struct ts_error *describe(struct ts_log_rewriter *rewriter, struct ts_text text,
				 bool detects, json_t **ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, "/v1/symbolize/survey");
	const char *kind = ts_arguments_get(&rewriter->client->arguments, "kind", NULL);
	if (detects)
		ts_query_add(&target, kind ? "kind" : "detect", kind ? kind : "true");
	ts_query_add_frame_patterns(&target, &rewriter->client->arguments);
	ts_query_add_excluded_modules(&target, &rewriter->client->arguments);
	struct ts_error *err = post(rewriter, &target, text, NULL);
	if (err)
		return ts_response_blame(&rewriter->response, err, rewriter->name);
	*ret = ts_response_json(&rewriter->response);
	if (!ts_json_member(*ret, "kind") ||
	    (!rewriter->cue_list && !take_cues(rewriter, json_object_get(*ret, "cues"))))
		return ts_server_confused(rewriter->client->server);
	return NULL;
}

struct ts_error *ts_log_rewriter_detect(struct ts_log_rewriter *rewriter, struct ts_text head,
					bool *ret)
{
	const struct ts_arguments *arguments = &rewriter->client->arguments;
	ts_cleanup_json json_t *found = NULL;
	struct ts_error *err = describe(rewriter, head, true, &found);
	if (err)
		return err;
	/* Text that only looks like a trace, and could get no names as one, is passed on. */
	bool is_meant = ts_arguments_get(arguments, "kind", NULL) ||
			ts_arguments_get(arguments, "exe", NULL) ||
			ts_arguments_get(arguments, "module", NULL);
	*ret = ts_describes_log(found) ||
	       (json_is_true(json_object_get(found, "needs_binary")) && !is_meant);
	return NULL;
}

/* The context is the server's, so only the text can vouch for a name, now or for later pieces. */
static struct ts_error *note_paths(struct ts_log_rewriter *rewriter, const json_t *list,
				   struct ts_text text)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		struct ts_text name =
			ts_text_of(json_is_string(item) ? json_string_value(item)
							: ts_json_member(item, "name"));
		if (ts_string_set_find(&rewriter->known_paths, name) == TS_NOT_FOUND &&
		    ts_text_has_path(text, name) &&
		    ts_string_set_add(&rewriter->known_paths, name) == TS_NOT_FOUND)
			return &ts_enomem;
	}
	return NULL;
}

/* Anew for each piece, since files are rebuilt and evicted while a long log is written. */
static struct ts_error *bind(struct ts_log_rewriter *rewriter, json_t *description,
			     bool is_whole_log, struct ts_text text, struct ts_bindings *bindings)
{
	if (rewriter->known_paths.bytes.size > MAX_KNOWN_PATH_BYTES) {
		ts_string_set_deinit(&rewriter->known_paths);
		rewriter->known_paths = (struct ts_string_set){ 0 };
	}
	const json_t *modules = json_object_get(description, "modules");
	struct ts_error *err;
	if ((err = note_paths(rewriter, modules, text)) ||
	    (err = note_paths(rewriter, json_object_get(description, "declared"), text)) ||
	    !json_array_size(modules))
		return err;
	struct ts_local_trace piece = {
		.file = { .name = (char *)rewriter->name, .fd = -1, .is_copy = true },
		.description = description,
		.known_paths = &rewriter->known_paths,
		.is_partial = !is_whole_log
	};
	return ts_modules_bind(rewriter->client,
			       &(struct ts_local_trace_vector){ .data = &piece, .size = 1 },
			       bindings);
}

struct ts_error *ts_log_rewrite(struct ts_log_rewriter *rewriter, bool is_whole_log,
				struct ts_text *text)
{
	ts_cleanup_json json_t *found = NULL;
	struct ts_error *err = describe(rewriter, *text, false, &found);
	bool has_frames = json_is_true(json_object_get(found, "has_frames"));
	if (err || (!has_frames && !json_is_true(json_object_get(found, "changes_context"))))
		return err;
	rewriter->has_frames |= has_frames;

	ts_cleanup(ts_bindings_deinit) struct ts_bindings bindings = { 0 };
	if ((err = bind(rewriter, found, is_whole_log, *text, &bindings)))
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_format(&target, "/v1/symbolize/piece?wait=%dms", ts_timeouts_wait_option());
	ts_arguments_append_query(&rewriter->client->arguments, &target);
	if ((err = post(rewriter, &target, *text, bindings.digests)))
		return err;
	struct ts_text reply = ts_buffer_view(&rewriter->response.body);
	const char *end = reply.size ? memrchr(reply.data, '\n', reply.size) : NULL;
	if (!end)
		return ts_server_confused(rewriter->client->server);
	rewriter->context.size = 0;
	ts_buffer_text(&rewriter->context, ts_text_skip(reply, end + 1 - reply.data));
	if ((err = ts_buffer_check(&rewriter->context)))
		return err;
	ts_job_report(rewriter->client, &bindings, &rewriter->response);
	*text = (struct ts_text){ reply.data, end - reply.data };
	return NULL;
}
