/** @file
 * The HTTP server: a thread for each connection, which may therefore wait for an index. */
#ifndef TS_SERVER_H
#define TS_SERVER_H

#include "daemon/job/request.h"

/** Borrowed for the server's lifetime. */
struct ts_server_settings {
	struct ts_string_vector addresses, allowed_hosts;
	const char *token_file;
	bool anonymous, links;
	uint64_t max_upload;
};

struct ts_server;

/** Refuse settings that would open the daemon to the network by accident. */
ts_must_check struct ts_error *ts_server_check_settings(const struct ts_server_settings *settings);

/** Listen and serve. */
ts_must_check struct ts_error *ts_server_create(const struct ts_server_settings *settings,
						const struct ts_service *service,
						struct ts_server **ret);
/** Stop accepting connections. */
void ts_server_quiesce(struct ts_server *server);
/** Closes the connections, and waits for their jobs. Accepts NULL. */
void ts_server_destroy(struct ts_server *server);

/** The route that makes a link, and opens the links' port if it is the first. */
ts_job ts_create_link;

/** When the last request ended, by ts_now(); the present while one is in flight or a link holds. */
int64_t ts_server_last_active(const struct ts_server *server);
bool ts_server_is_busy(const struct ts_server *server);

#endif
