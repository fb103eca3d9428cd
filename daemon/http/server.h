/** @file
 * The HTTP server: a thread for each connection, which may therefore wait for an index. */
#ifndef TS_SERVER_H
#define TS_SERVER_H

#include "daemon/job/request.h"

/** Borrowed for the server's lifetime. */
struct ts_server_settings {
	struct ts_string_vector addresses, allowed_hosts, allowed_origins;
	int first_passed_socket; /* Descriptors that listen already, which the server takes over. */
	size_t passed_socket_count;
	const char *token_file, *tls_cert, *tls_key;
	bool anonymous, allows_plain_http, links, quiet;
	uint64_t max_upload, log_limit, limits[TS_RESOURCE_COUNT];
	int64_t client_timeout;
};

struct ts_server;

/** Refuse settings that would open the daemon to the network by accident. */
ts_must_check struct ts_error *ts_server_check_settings(const struct ts_server_settings *settings);

/** Read the token file, the certificate and the key, to see whether a reload would succeed. */
ts_must_check struct ts_error *ts_server_check_files(const struct ts_server_settings *settings);

/** Listen and serve. */
ts_must_check struct ts_error *ts_server_create(const struct ts_server_settings *settings,
						const struct ts_service *service,
						struct ts_server **ret);
/** Read the tokens and the certificate again. A file that is bad is logged, and the result is
 * false. The former certificate then stays, as do the former tokens that are still listed. */
bool ts_server_reload(struct ts_server *server);
/** Returns when to call it again, by ts_now(). */
int64_t ts_server_drop_slow_clients(struct ts_server *server);
/** An error if a socket has had connections waiting, and accepted none, since the last call. */
ts_must_check struct ts_error *ts_server_check_health(struct ts_server *server);

/** Stop accepting connections. */
void ts_server_quiesce(struct ts_server *server);
/** Closes the connections, and waits for their jobs. Accepts NULL. */
void ts_server_destroy(struct ts_server *server);

/** When the last request ended, by ts_now(); the present while one is in flight or a link holds. */
int64_t ts_server_last_active(struct ts_server *server);
bool ts_server_is_busy(struct ts_server *server);

#endif
