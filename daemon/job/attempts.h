/** @file
 * Runs a job, and again if it met a damaged index: that is thrown away and made anew. */
#ifndef TS_ATTEMPTS_H
#define TS_ATTEMPTS_H

#include "daemon/job/request.h"

enum {
	/** A job may free a longer body once it has read it. */
	TS_MAX_REPEATED_TEXT_SIZE = 2 << 20
};

/** A job is not repeated once it has freed its body, or passed a byte of its reply on. */
ts_must_check struct ts_error *ts_run_job(ts_job *job, struct ts_request *request,
					  struct ts_reply *reply);

#endif
