/** @file
 * Runs one of the daemon's jobs over local traces: sends them, binds their modules to local files,
 * and streams the answer to the client's output. */
#ifndef TS_JOB_H
#define TS_JOB_H

#include "client/files/modules.h"

/** `--kind`, `--build-id` and `--on-missing`, which every job over traces takes. */
extern const struct ts_flag ts_job_flags[];
/** For the commands that read crash logs. */
extern const struct ts_flag ts_log_flags[];

/** For a request that reads a trace before its job does. */
void ts_query_add_frame_patterns(struct ts_buffer *target, const struct ts_arguments *arguments);

TS_DEFINE_VECTOR(ts_local_file_vector, struct ts_local_file)

/** Only `route` must be set. */
struct ts_job {
	const char *route; /* Such as "/v1/symbolize". */
	/** Serves in place of the client's operands. The job may take it over, and zero it. */
	struct ts_local_file *trace;
	/** Adds options to the query. It is called again if what it sent has left the cache. */
	struct ts_error *(*extend)(struct ts_client *client, struct ts_buffer *target);
	/** Stands in for ts_modules_bind(). May be NULL. */
	struct ts_error *(*bind)(struct ts_client *client,
				 const struct ts_local_trace_vector *traces,
				 struct ts_bindings *bindings);
	struct ts_local_file_vector maps; /* Of XRay, sent along with the job. */
};

/** Run @p job over the traces that are the client's operands, with its settings as options. */
ts_must_check struct ts_error *ts_job_run(struct ts_client *client, const struct ts_job *job);

/** Open the file at @p path into the zeroed @p trace, and send it alone. */
ts_must_check struct ts_error *ts_job_send_trace(struct ts_client *client, const char *path,
						 struct ts_local_trace *trace);

/** A trace that the daemon has, with its binaries. A zeroed one is empty. */
struct ts_sent_trace {
	struct ts_local_trace trace;
	struct ts_bindings bindings;
};

/** Send the first operand under its name, and what its modules need, but run no job. */
ts_must_check struct ts_error *ts_job_send(struct ts_client *client, struct ts_sent_trace *sent);
void ts_sent_trace_deinit(struct ts_sent_trace *sent);

/** Pass on the warnings, misses and verdict of a job's reply. */
void ts_job_report(struct ts_client *client, const struct ts_bindings *bindings,
		   const struct ts_response *response);

#endif
