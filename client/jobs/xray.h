/** @file
 * The job on XRay logs, for `tracesymc xray` and its drop-in. */
#ifndef TS_JOBS_XRAY_H
#define TS_JOBS_XRAY_H

#include "client/client.h"

/** Run /v1/xray over the operands. The names come from the settings `exe`, `map` or `build-id`. */
ts_must_check struct ts_error *ts_xray_job_run(struct ts_client *client);

#endif
