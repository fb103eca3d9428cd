/** @file
 * Runs a job, and again if it met a damaged index: that is thrown away and made anew. */
#ifndef TS_ATTEMPTS_H
#define TS_ATTEMPTS_H

#include "daemon/job/request.h"

/** A job is not repeated once a byte of its reply has been passed on. */
ts_must_check struct ts_error *ts_run_job(ts_job *job, struct ts_request *request,
					  struct ts_reply *reply);

#endif
