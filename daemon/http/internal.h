/** @file
 * What the files of the server share with one another. */
#ifndef TS_HTTP_INTERNAL_H
#define TS_HTTP_INTERNAL_H

#include "daemon/http/access.h"
#include "daemon/http/connections.h"
#include "daemon/http/traffic.h"

/** A listening socket and the library's threads behind it. */
struct ts_endpoint {
	struct ts_server *server;
	struct ts_listener listener;
	struct MHD_Daemon *daemon;
	bool quiesced;
	atomic_uint_fast64_t accepted;
	/* What the last check of health saw. */
	uint64_t accepted_before;
	bool had_backlog;
};

struct ts_server {
	const struct ts_server_settings *settings;
	const struct ts_routes *routes;
	struct ts_service service;
	struct ts_access access;
	struct ts_tls tls;
	struct ts_limiter *limiter;
	struct ts_connections connections;
	struct ts_traffic *traffic;
	atomic_uint in_flight;
	atomic_int_fast64_t last_active;
	atomic_bool is_stopping, reload_failed;

	pthread_mutex_t endpoints_lock;
	struct ts_endpoint *links_endpoint; /* The last, once a link was asked for. */
	size_t endpoint_count;
	struct ts_endpoint endpoints[];
};

/** Take the server's next endpoint, and return its listener to be set up. */
struct ts_listener *ts_endpoint_add(struct ts_server *server);
/** Serve on the endpoint's listener. */
ts_must_check struct ts_error *ts_endpoint_start(struct ts_endpoint *endpoint);
/** Stop accepting connections. */
void ts_endpoint_quiesce(struct ts_endpoint *endpoint);
/** Closes the connections, and waits for their jobs. */
void ts_endpoint_deinit(struct ts_endpoint *endpoint);
/** Whether a connection has waited since the last call, and none was accepted. For one thread. */
bool ts_endpoint_is_stuck(struct ts_endpoint *endpoint);

/** The library's callbacks for a request. Their context is the endpoint. */
void *ts_exchange_see_target(void *context, const char *target, struct MHD_Connection *http);
enum MHD_Result ts_exchange_advance(void *context, struct MHD_Connection *http, const char *path,
				    const char *method, const char *version, const char *bytes,
				    size_t *size, void **state);
void ts_exchange_end(void *context, struct MHD_Connection *http, void **state,
		     enum MHD_RequestTerminationCode code);

#endif
