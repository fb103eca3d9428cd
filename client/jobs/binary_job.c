#include "client/jobs/binary_job.h"

#include "client/files/binary.h"

static struct ts_error *find_id(struct ts_client *client, const struct ts_binary_job *job,
				struct ts_id *ret)
{
	const char *stored = ts_arguments_get(&client->arguments, "build-id", NULL);
	if (!stored == !job->path)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "name one binary, either by its file or with --build-id");
	if (stored)
		return ts_id_parse(ts_text_of(stored), ret);
	ts_cleanup(ts_sent_binary_deinit) struct ts_sent_binary binary = { 0 };
	struct ts_error *err = ts_binary_send(client, job->path, job->flags, &binary);
	memcpy(ret->text, binary.digest.text, sizeof(binary.digest));
	return err;
}

static struct ts_error *attempt(struct ts_client *client, const struct ts_binary_job *job)
{
	struct ts_id id;
	struct ts_error *err = find_id(client, job, &id);
	if (err)
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_format(&target, "%s%s%s", job->before_id, id.text, job->after_id);
	if (!ts_arguments_get(&client->arguments, "format", NULL))
		ts_query_add(&target, "format", "text");
	ts_arguments_append_query(&client->arguments, &target);
	bool is_stored = job->input && job->input->is_stored;
	ts_query_add(&target, "trace", is_stored ? job->input->name : NULL);
	struct ts_http_request request = { .method = job->input ? "POST" : "GET",
					   .target = ts_buffer_c_string(&target),
					   .parts = &(struct ts_body_part){ .file = job->input },
					   .part_count = job->input && !is_stored ? 1 : 0,
					   .output = &client->output,
					   .verb = "indexing",
					   .subject = job->path ? job->path : id.text };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	if ((err = ts_server_send(client->server, &request, &response))) {
		bool blames_input = job->input && (err->line || err->code == TS_ERROR_BAD_TRACE ||
						   err->code == TS_ERROR_BAD_REQUEST ||
						   err->code == TS_ERROR_BAD_ENCODING);
		return ts_response_blame(&response, err,
					 blames_input ? job->input->name : job->path);
	}
	ts_say_warnings_of(&response, job->input ? job->input->name : job->path);
	return NULL;
}

struct ts_error *ts_binary_job_run(struct ts_client *client, const struct ts_binary_job *job)
{
	struct ts_error *err = attempt(client, job);
	if (!err || err->code != TS_ERROR_MISSING || !job->path)
		return err;
	ts_error_destroy(err);
	return attempt(client, job);
}

struct ts_error *ts_fdata_job_run(struct ts_client *client, const char *path,
				  const struct ts_local_file *input)
{
	struct ts_binary_job job = {
		.path = path, .before_id = "/v1/fdata?build_id=", .after_id = "", .input = input
	};
	return ts_binary_job_run(client, &job);
}
