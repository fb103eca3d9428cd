/** @file
 * Counts finished requests, and logs a line for each. Thread-safe. */
#ifndef TS_TRAFFIC_H
#define TS_TRAFFIC_H

#include <stdatomic.h>

#include "daemon/http/request_log.h"
#include "daemon/http/router.h"

enum {
	TS_MAX_STATUS = 599,
	/** Stands for the status of a request whose reply did not get through whole. */
	TS_STATUS_CUT_SHORT = 499,
	TS_LATENCY_BOUND_COUNT = 14,
};

/** In nanoseconds, rising. */
extern const int64_t ts_latency_bounds[TS_LATENCY_BOUND_COUNT];

struct ts_route_traffic {
	const char *method, *pattern;
	atomic_uint_fast64_t by_status[TS_MAX_STATUS + 1];
	/** By the first bound that a request kept. The last holds those that kept none. */
	atomic_uint_fast64_t by_latency[TS_LATENCY_BOUND_COUNT + 1];
	atomic_uint_fast64_t microseconds, body_bytes;
};

struct ts_traffic {
	bool is_quiet;
	struct ts_request_log *log;
	atomic_uint_fast64_t requests;
	const struct ts_routes *table;
	/** One for each row of `table`, and a last one for requests that have no route. */
	struct ts_route_traffic routes[];
};

struct ts_request_id {
	char text[2 * sizeof(uint64_t) + 1];
};

struct ts_request_record {
	struct ts_request_id id;
	const struct ts_route *route; /* May be NULL. */
	char method[16], path[200];   /* As the client sent them, without the query. */
	const char *caller, *peer;
	const struct ts_error *error; /* May be NULL. */
	unsigned status;
	uint64_t body_bytes;
	int64_t began_at;
};

/** If @p is_quiet, only the daemon's own failures are logged. */
struct ts_error *ts_traffic_create(const struct ts_routes *routes, bool is_quiet,
				   uint64_t log_limit, struct ts_traffic **ret);
void ts_traffic_destroy(struct ts_traffic *traffic);

struct ts_request_id ts_traffic_next_id(struct ts_traffic *traffic);
void ts_traffic_add(struct ts_traffic *traffic, const struct ts_request_record *record);

#endif
