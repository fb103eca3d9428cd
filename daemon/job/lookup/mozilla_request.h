/** @file
 * The body of a request to Mozilla's symbolication API, version 5. */
#ifndef TS_MOZILLA_REQUEST_H
#define TS_MOZILLA_REQUEST_H

#include "daemon/job/request.h"

enum {
	TS_MOZILLA_MAX_JOBS = 10,
	TS_MOZILLA_MAX_MODULES = 10000, /* In one job. */
};

/** Check the body and return its array of jobs. Each has a `memoryMap` of pairs of strings, and
 * `stacks`: arrays of pairs of a position in that map and an offset, either of which may be -1. */
ts_must_check struct ts_error *ts_mozilla_read_jobs(struct ts_request *request, json_t **ret);

#endif
