/** @file
 * Which job answers a method and a path. A new route is a row in routes.c and a job. */
#ifndef TS_ROUTES_H
#define TS_ROUTES_H

#include "daemon/http/router.h"

extern const struct ts_routes ts_routes;

/** The jobs that are about the server itself. The others are in daemon/job/jobs.h. */
ts_job ts_create_link, ts_metrics;

#endif
