/** @file
 * Runs a job that concerns one binary, and streams the answer to the client's output. A local
 * binary is sent first, and once more if it has left the daemon's cache in between. */
#ifndef TS_BINARY_JOB_H
#define TS_BINARY_JOB_H

#include "client/client.h"

struct ts_binary_job {
	/** The binary. If NULL, it is the stored one that the setting `build-id` names. */
	const char *path;
	unsigned flags; /* enum ts_send_flags */
	/** The route is these with the binary's id between them, and then the job's options. */
	const char *before_id, *after_id;
	const struct ts_local_file *input; /* If not NULL, it is posted. */
};

ts_must_check struct ts_error *ts_binary_job_run(struct ts_client *client,
						 const struct ts_binary_job *job);

/** Turn the BOLT directives in @p input into a profile of the binary at @p path, as above. */
ts_must_check struct ts_error *ts_fdata_job_run(struct ts_client *client, const char *path,
						const struct ts_local_file *input);

#endif
