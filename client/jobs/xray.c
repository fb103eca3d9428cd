#include "client/jobs/xray.h"

#include "client/jobs/job.h"

static void job_deinit(struct ts_job *job)
{
	ts_vector_for_each (map, &job->maps)
		ts_local_file_close(map);
	ts_local_file_vector_deinit(&job->maps);
}

struct ts_error *ts_xray_job_run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	ts_cleanup(job_deinit) struct ts_job job = {
		.route = "/v1/xray",
		.has_no_local_binary = !ts_arguments_get(arguments, "exe", NULL),
	};
	struct ts_error *err = NULL;
	const char *path;
	for (size_t at = 0; !err && (path = ts_arguments_next(arguments, "map", &at));)
		err = ts_local_file_vector_append(&job.maps, (struct ts_local_file){ 0 })
			      ? ts_local_file_open_input(path, ts_vector_last(&job.maps))
			      : &ts_enomem;
	if (job.has_no_local_binary && !job.maps.size &&
	    !ts_arguments_get(arguments, "build-id", NULL) &&
	    !ts_arguments_is(arguments, "on-missing", "continue"))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "a log does not name its program; give it with -e FILE, or "
				       "give --map or --build-id");
	if (!err)
		err = ts_arguments_set_default(arguments, "kind", "xray");
	return err ? err : ts_job_run(client, &job);
}
