#include "client/compat/compat.h"
#include "client/jobs/job.h"

struct ts_error *ts_compat_symbolize(struct ts_client *client, const char *script,
				     const char *trace)
{
	struct ts_arguments *arguments = &client->arguments;
	struct ts_error *err;
	if ((err = ts_arguments_set(arguments, "kind", script, 0)) ||
	    (err = ts_arguments_set(arguments, "dialect", script, TS_FLAG_JOB)))
		return err;
	char *operands[] = { (char *)trace };
	arguments->operands = operands;
	arguments->operand_count = 1;
	client->is_drop_in = true;
	err = ts_job_run(client, "/v1/symbolize");
	arguments->operands = NULL;
	arguments->operand_count = 0;
	return err;
}
