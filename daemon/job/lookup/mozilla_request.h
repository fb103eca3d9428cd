/** @file
 * The body of a request to Mozilla's symbolication API, version 5. */
#ifndef TS_MOZILLA_REQUEST_H
#define TS_MOZILLA_REQUEST_H

#include "daemon/job/request.h"

enum {
	TS_MOZILLA_MAX_JOBS = 10,
	TS_MOZILLA_MAX_MODULES = 10000, /* In one job. */
};

struct ts_mozilla_frame {
	json_int_t module, offset; /* The first is a position in the map. Either may be -1. */
};
TS_DEFINE_VECTOR(ts_mozilla_frame_vector, struct ts_mozilla_frame)

/** Check the body and return its array of jobs. Each has a `memoryMap` of pairs of strings, and
 * `stacks`: arrays of frames. These are also appended to @p frames, as the tree is slow to walk. */
ts_must_check struct ts_error *ts_mozilla_read_jobs(struct ts_request *request,
						    struct ts_mozilla_frame_vector *frames,
						    json_t **ret);

#endif
