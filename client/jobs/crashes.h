/** @file
 * Has the daemon group the crashes in files and folders. Each file is sent and closed in turn, so
 * their number is not bounded by descriptors. */
#ifndef TS_JOBS_CRASHES_H
#define TS_JOBS_CRASHES_H

#include "client/client.h"

ts_must_check struct ts_error *ts_crashes_run(struct ts_client *client);

#endif
