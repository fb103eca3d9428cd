#include "client/jobs/xray.h"

#include "client/jobs/job.h"
#include "common/module_match.h"

static void job_deinit(struct ts_job *job)
{
	ts_vector_for_each (map, &job->maps)
		ts_local_file_close(map);
	ts_local_file_vector_deinit(&job->maps);
}

/* A trace from `record` names its binaries, and a log from XRay's runtime does not. */
static struct ts_error *bind_programs(struct ts_client *client,
				      const struct ts_local_trace_vector *traces,
				      struct ts_bindings *bindings)
{
	const struct ts_arguments *arguments = &client->arguments;
	bool has_log = false, are_stored = true;
	ts_vector_for_each (trace, traces) {
		const char *kind = ts_json_member(trace->description, "kind");
		has_log |= kind && strcmp(kind, "xray") == 0;
		are_stored &= trace->file.is_stored;
	}
	size_t position = 0, exe_count = 0, program_count = 0;
	for (const char *path; (path = ts_arguments_next(arguments, "exe", &position)); exe_count++)
		program_count += ts_may_be_program(path);
	if (has_log && program_count > 1)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "a log has one program; give -e once, and store its debug "
				       "file first with 'tracesymc upload'");
	bindings->keeps_builds_apart = !has_log;
	if (!has_log || exe_count || ts_arguments_get(arguments, "module", NULL))
		return ts_modules_bind(client, traces, bindings);
	if (are_stored || ts_arguments_get(arguments, "map", NULL) ||
	    ts_arguments_get(arguments, "build-id", NULL) ||
	    ts_arguments_is(arguments, "on-missing", "continue"))
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_OPTION,
		"a log does not name its program; give it with -e FILE, or give --map "
		"or --build-id");
}

struct ts_error *ts_xray_job_run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	ts_cleanup(job_deinit) struct ts_job job = { .route = "/v1/xray", .bind = bind_programs };
	struct ts_error *err = NULL;
	const char *path;
	for (size_t at = 0; !err && (path = ts_arguments_next(arguments, "map", &at));)
		err = ts_local_file_vector_append(&job.maps, (struct ts_local_file){ 0 })
			      ? ts_local_file_open_input(path, ts_vector_last(&job.maps))
			      : &ts_enomem;
	if (!err)
		err = ts_arguments_set_default(arguments, "kind", "xray");
	return err ? err : ts_job_run(client, &job);
}
