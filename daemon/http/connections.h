/** @file
 * The open connections: whose share each counts against, and how long its client may keep the
 * daemon waiting. The library's own timeout does not notice a client that trickles. */
#ifndef TS_CONNECTIONS_H
#define TS_CONNECTIONS_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "daemon/http/tls.h"
#include "daemon/job/limiter.h"

enum {
	/** How many connections past the limit stay open for a moment, to show a token or be
	 * refused in words. */
	TS_MAX_SURPLUS_CONNECTIONS = 64,
	/** A reply may be going to a pager, so a reader gets this many times the timeout. */
	TS_READER_TIMEOUT_FACTOR = 5,
};

/** Thread-safe. Starts zeroed but for `limiter` and `timeout`. */
struct ts_connections {
	struct ts_limiter *limiter;
	int64_t timeout;
	pthread_mutex_t lock;
	LIST_HEAD(, ts_connection) all;
	/* Those past the limit, oldest first. */
	struct ts_connection *surplus[TS_MAX_SURPLUS_CONNECTIONS + 1];
	size_t surplus_count;
	atomic_uint_fast64_t timeouts;
};

/** Used by its own thread. */
struct ts_connection {
	LIST_ENTRY(ts_connection) siblings;
	struct ts_connections *connections;
	struct ts_certificate *certificate; /* Owned; may be NULL. */
	int fd;
	char peer[64]; /* A uid or an IP address. */
	struct ts_account *account;
	bool is_local, is_counted;
	bool path_has_nul; /* In its latest request. */
	int64_t opened_at;
	int64_t time_left; /* The client's, while it is paused. */
	atomic_bool has_sent_request;
	atomic_int_fast64_t deadline;
};

/** Until a request names its caller, it counts against its peer's share. Past that it is surplus,
 * and may displace an older one. Out of memory: NULL, and the socket is shut down. */
struct ts_connection *ts_connection_open(struct ts_connections *connections, int fd);
/** Before its socket is closed. Accepts NULL. */
void ts_connection_close(struct ts_connection *connection);

/** Count it against the share of @p name, or of its peer if that is NULL. */
ts_must_check struct ts_error *ts_connection_charge(struct ts_connection *connection,
						    const char *name);

/** Give the client the whole timeout, for a request's head or the start of its body. */
void ts_connection_await(struct ts_connection *connection);
/** The daemon is at work, so the client's time stops running. */
void ts_connection_pause(struct ts_connection *connection);
/** It runs again, with what @p size bytes of a body have earned. */
void ts_connection_resume(struct ts_connection *connection, size_t size);
/** The same for @p size bytes of a reply, which are about to be sent. */
void ts_connection_await_reader(struct ts_connection *connection, size_t size);

/** Shut down the connections whose time is up. Returns when to call it again, by ts_now(). */
int64_t ts_connections_sweep(struct ts_connections *connections);
/** Whether one has only just been opened, so that its first request is likely on its way. */
bool ts_connections_expect_request(struct ts_connections *connections);

#endif
