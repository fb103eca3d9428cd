#include "client/compat/compat.h"

#include "client/files/perf_files.h"
#include "client/jobs/job.h"

const struct ts_flag ts_compat_flags[] = {
	{ .name = "help", .letter = 'h', .help = "show this help" },
	{ 0 },
};

struct ts_error *ts_compat_symbolize(struct ts_client *client, const char *script,
				     const char *trace)
{
	struct ts_arguments *arguments = &client->arguments;
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	struct ts_error *err;
	if ((err = ts_arguments_set(arguments, "kind", script, 0)) ||
	    (err = ts_arguments_set(arguments, "dialect", script, TS_FLAG_JOB)) ||
	    (err = ts_open_trace_input(trace, &file)))
		return err;
	client->is_drop_in = true;
	return ts_job_run(client, &(struct ts_job){ "/v1/symbolize", .trace = &file });
}
