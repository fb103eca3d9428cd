/** @file
 * Asks the daemon to keep a job's files in its cache until the job has run, since a large job would
 * otherwise evict its own. A daemon that refuses only leaves the job without that help. */
#ifndef TS_CLIENT_HOLD_H
#define TS_CLIENT_HOLD_H

#include "client/files/modules.h"

/** Set `server`, and zero the rest. */
struct ts_job_hold {
	struct ts_server_handle *server;
	bool was_asked_for;
	struct ts_id id;
};

void ts_job_hold_take(struct ts_job_hold *hold);
/** Only if the traces, with the local files that they name, are worth two more requests. */
void ts_job_hold_take_if_large(struct ts_job_hold *hold,
			       const struct ts_local_trace_vector *traces);
void ts_job_hold_release(struct ts_job_hold *hold);

#endif
