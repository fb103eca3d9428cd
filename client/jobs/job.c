#include "client/jobs/job.h"

#include <sys/resource.h>

#include "client/console.h"
#include "client/files/binary.h"
#include "client/files/modules.h"
#include "client/files/perf_files.h"
#include "client/files/stored.h"
#include "client/http/multipart.h"
#include "client/jobs/hold.h"
#include "client/path.h"

const struct ts_flag ts_job_flags[] = {
	{ .name = "build-id",
	  .value = "ID",
	  .help = "the stored binary of a trace with one module",
	  .traits = TS_FLAG_JOB },
	{ .name = "on-missing",
	  .value = "fail|continue",
	  .help = "what to do about a module without a binary",
	  .traits = TS_FLAG_JOB },
	{ .name = "kind",
	  .value = "KIND",
	  .help = "the trace's format, if it is not detected",
	  .traits = TS_FLAG_JOB },
	{ 0 },
};

const struct ts_flag ts_log_flags[] = {
	{ .name = "frame-pattern",
	  .value = "REGEX",
	  .help = "a log's own frames: groups module, address, offset...",
	  TS_JOB_LIST },
	{ 0 },
};

void ts_query_add_frame_patterns(struct ts_buffer *target, const struct ts_arguments *arguments)
{
	const char *pattern;
	for (size_t at = 0; (pattern = ts_arguments_next(arguments, "frame-pattern", &at));)
		ts_query_add(target, "frame_pattern", pattern);
}

static void close_traces(struct ts_local_trace_vector *traces)
{
	ts_vector_for_each (trace, traces) {
		ts_local_file_close(&trace->file);
		json_decref(trace->description);
	}
	ts_local_trace_vector_deinit(traces);
}

static struct ts_error *open_traces(const struct ts_arguments *arguments,
				    struct ts_local_file *given,
				    struct ts_local_trace_vector *traces)
{
	struct ts_error *err = ts_modules_check_flags(arguments);
	if (!err && given) {
		if (!ts_local_trace_vector_append(traces,
						  (struct ts_local_trace){ .file = *given }))
			return &ts_enomem;
		*given = (struct ts_local_file){ 0 };
		return NULL;
	}
	/* All stay open, and there may be more than the customary soft limit of 1024. */
	struct rlimit files;
	if (arguments->operand_count > 1 && getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	for (size_t i = 0; i < arguments->operand_count && !err; i++) {
		if (!ts_local_trace_vector_append(traces, (struct ts_local_trace){ 0 }))
			return &ts_enomem;
		err = ts_open_trace_input(arguments->operands[i], &ts_vector_last(traces)->file);
	}
	return err;
}

static struct ts_error *send_trace(struct ts_client *client, struct ts_local_trace *trace,
				   bool is_named)
{
	if (trace->file.is_stored) {
		json_decref(ts_steal(trace->description));
		return ts_describe_stored_trace(client, trace->file.name, &trace->description);
	}
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, "/v1/traces?keep=false");
	ts_query_add(&target, "kind", ts_arguments_get(&client->arguments, "kind", NULL));
	ts_query_add_frame_patterns(&target, &client->arguments);
	ts_query_add_excluded_modules(&target, &client->arguments);
	ts_query_add(&target, "needs_frames",
		     ts_arguments_get(&client->arguments, "needs-frames", NULL));
	if (is_named)
		ts_query_add(&target, "name", ts_path_base(trace->file.name));
	struct ts_http_request request = { .method = "POST",
					   .target = ts_buffer_c_string(&target),
					   .parts = &(struct ts_body_part){ .file = &trace->file },
					   .part_count = 1,
					   .verb = "uploading",
					   .subject = trace->file.name };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err = ts_server_send(client->server, &request, &response);
	if (err)
		return ts_response_blame(&response, err, trace->file.name);
	json_decref(trace->description);
	trace->description = ts_response_json(&response);
	return ts_json_member(trace->description, "trace_id") ? NULL
							      : ts_server_confused(client->server);
}

/* All that may be too much for a query. */
static void add_inputs(struct ts_multipart *body, const struct ts_job *job,
		       const struct ts_local_trace_vector *traces,
		       const struct ts_bindings *bindings)
{
	ts_vector_for_each (trace, traces)
		ts_multipart_add_option(body, "trace",
					ts_json_member(trace->description, "trace_id"));
	ts_vector_for_each (map, &job->maps)
		ts_multipart_add(body, "map", ts_path_base(map->name), map);
	ts_multipart_add_modules(body, bindings->digests);
	if (*bindings->sole.text)
		ts_multipart_add_option(body, "build_id", bindings->sole.text);
}

/* The daemon misses the modules that the client could not open, and knows less about why. */
static bool repeats_a_report(const struct ts_bindings *bindings, const char *warning)
{
	for (const char *end = warning; (end = strstr(end, ": ")); end++)
		if (ts_string_set_find(&bindings->reported,
				       (struct ts_text){ warning, end - warning }) != TS_NOT_FOUND)
			return true;
	return false;
}

void ts_job_report(struct ts_client *client, const struct ts_bindings *bindings,
		   const struct ts_response *response)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer decoded = { 0 };
	struct ts_text headers = ts_buffer_view(&response->headers);
	for (const char *warning; (warning = ts_next_warning(&headers, &decoded));)
		if (!repeats_a_report(bindings, warning))
			ts_say_warning("%s", warning);
	ts_client_count_misses(client, response);
	if (ts_text_equal(ts_response_header(response, "Tracesym-Verdict"), TS_TEXT("failed")))
		client->exit_status = EXIT_FAILURE;
}

static struct ts_error *bind_traces(struct ts_client *client, const struct ts_job *job,
				    struct ts_local_trace_vector traces,
				    struct ts_bindings *bindings, struct ts_buffer *target)
{
	const char *baseline = ts_arguments_get(&client->arguments, "baseline-exe", NULL);
	if (baseline && traces.size) {
		struct ts_digest digest;
		struct ts_error *err = ts_binary_send_indexed(client, baseline, &digest);
		if (err)
			return err;
		ts_query_add(target, "baseline_build_id", digest.text);
		traces.data++;
		traces.size--;
	}
	return job->bind ? job->bind(client, &traces, bindings)
			 : ts_modules_bind(client, &traces, bindings);
}

static struct ts_error *attempt(struct ts_client *client, const struct ts_job *job,
				struct ts_local_trace_vector *traces, struct ts_job_hold *hold)
{
	struct ts_error *err;
	ts_job_hold_take_if_large(hold, traces);
	/* Several have names, so that the daemon can say which it means. */
	ts_vector_for_each (trace, traces)
		if ((err = send_trace(client, trace, traces->size > 1)))
			return err;
	ts_job_hold_take_if_large(hold, traces); /* By now their modules are known. */
	ts_cleanup(ts_bindings_deinit) struct ts_bindings bindings = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, job->route);
	ts_arguments_append_query(&client->arguments, &target);
	if ((err = bind_traces(client, job, *traces, &bindings, &target)) ||
	    (job->extend && (err = job->extend(client, &target))))
		return err;
	const char *sole_name = traces->size == 1 ? traces->data[0].file.name : NULL;
	struct ts_http_request request = { .method = "POST",
					   .target = ts_buffer_c_string(&target),
					   .output = &client->output,
					   .verb = "working on",
					   .subject = sole_name ? sole_name : "the traces" };
	ts_cleanup(ts_multipart_deinit) struct ts_multipart body = { 0 };
	add_inputs(&body, job, traces, &bindings);
	if ((err = ts_multipart_attach(&body, &request)))
		return err;
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	if (!(err = ts_server_send(client->server, &request, &response)))
		ts_job_report(client, &bindings, &response);
	else if (err->code == TS_ERROR_NOT_FOUND)
		err->code = TS_ERROR_MISSING; /* Of a trace, and cured in the same way. */
	else if (!job->maps.size && (err->line || err->code == TS_ERROR_BAD_TRACE))
		return ts_response_blame(&response, err, sole_name);
	return err;
}

struct ts_error *ts_job_run(struct ts_client *client, const struct ts_job *job)
{
	if (ts_arguments_is(&client->arguments, "format", "pprof") && isatty(client->output.fd))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "the format pprof is not text; give -o FILE, or a pipe");
	ts_cleanup(close_traces) struct ts_local_trace_vector traces = { 0 };
	ts_cleanup(ts_job_hold_release) struct ts_job_hold hold = { .server = client->server };
	struct ts_error *err = open_traces(&client->arguments, job->trace, &traces);
	if (err || !(err = attempt(client, job, &traces, &hold)) || err->code != TS_ERROR_MISSING)
		return err;
	/* A binary or a trace has left the daemon's cache since it was sent. */
	ts_error_destroy(err);
	ts_job_hold_take(&hold);
	return attempt(client, job, &traces, &hold);
}

struct ts_error *ts_job_send_trace(struct ts_client *client, const char *path,
				   struct ts_local_trace *trace)
{
	struct ts_error *err = ts_open_trace_input(path, &trace->file);
	return err ? err : send_trace(client, trace, true);
}

struct ts_error *ts_job_send(struct ts_client *client, struct ts_sent_trace *sent)
{
	const struct ts_arguments *arguments = &client->arguments;
	struct ts_error *err;
	if ((err = ts_modules_check_flags(arguments)) ||
	    (err = ts_job_send_trace(client, arguments->operands[0], &sent->trace)) ||
	    ts_arguments_get(arguments, "build-id", NULL))
		return err;
	struct ts_local_trace_vector traces = { .data = &sent->trace, .size = 1 };
	return ts_modules_bind(client, &traces, &sent->bindings);
}

void ts_sent_trace_deinit(struct ts_sent_trace *sent)
{
	ts_local_file_close(&sent->trace.file);
	json_decref(sent->trace.description);
	ts_bindings_deinit(&sent->bindings);
}
