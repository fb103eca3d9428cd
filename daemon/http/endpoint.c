/* Starts and stops the library on one socket, and follows its connections. */
#include <poll.h>

#include "common/log.h"
#include "daemon/http/internal.h"

enum {
	/* Bounds the headers, and sets how much is read and sent at a time. */
	CONNECTION_MEMORY = 256 << 10,
};

static void on_connection(void *context, struct MHD_Connection *http, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	struct ts_endpoint *endpoint = context;
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		ts_connection_close(ts_steal(*state));
		return;
	}
	endpoint->accepted++;
	int fd = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	struct ts_connection *connection = ts_connection_open(&endpoint->server->connections, fd);
	if (connection && endpoint->listener.is_secure)
		connection->certificate = ts_tls_attach(&endpoint->server->tls, http);
	*state = connection;
}

struct ts_listener *ts_endpoint_add(struct ts_server *server)
{
	struct ts_endpoint *endpoint = &server->endpoints[server->endpoint_count++];
	*endpoint = (struct ts_endpoint){ .server = server };
	return &endpoint->listener;
}

struct ts_error *ts_endpoint_start(struct ts_endpoint *endpoint)
{
	const struct ts_server_settings *settings = endpoint->server->settings;
	bool is_secure = endpoint->listener.is_secure;
	const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD |
			       MHD_USE_POLL | MHD_USE_ITC | (is_secure ? MHD_USE_TLS : 0);
	/* At its own limit the library would stop accepting, and clients would wait unanswered. */
	uint64_t limit = 2 * (settings->limits[TS_CONNECTIONS] + TS_MAX_SURPLUS_CONNECTIONS);
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, endpoint->listener.fd, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, (intptr_t)limit, NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT,
		  settings->client_timeout * TS_READER_TIMEOUT_FACTOR / TS_SECOND + 1, NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, endpoint },
		{ MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)ts_exchange_see_target, endpoint },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)ts_exchange_end, endpoint },
		{ MHD_OPTION_END, 0, NULL },
	};
	const struct MHD_OptionItem none = { MHD_OPTION_END, 0, NULL };
	endpoint->daemon = MHD_start_daemon(flags, 0, NULL, NULL, ts_exchange_advance, endpoint,
					    MHD_OPTION_ARRAY, options, MHD_OPTION_ARRAY,
					    is_secure ? ts_tls_options() : &none, MHD_OPTION_END);
	if (!endpoint->daemon)
		return ts_error_format(TS_ERROR_INTERNAL, "cannot serve %s",
				       endpoint->listener.url);
	ts_log("listening on %s", endpoint->listener.url);
	return NULL;
}

void ts_endpoint_quiesce(struct ts_endpoint *endpoint)
{
	ts_listener_withdraw(&endpoint->listener);
	if (endpoint->daemon && !endpoint->quiesced)
		MHD_quiesce_daemon(endpoint->daemon);
	endpoint->quiesced = true;
}

void ts_endpoint_deinit(struct ts_endpoint *endpoint)
{
	ts_endpoint_quiesce(endpoint);
	if (endpoint->daemon)
		MHD_stop_daemon(endpoint->daemon);
	ts_listener_deinit(&endpoint->listener);
}

bool ts_endpoint_is_stuck(struct ts_endpoint *endpoint)
{
	uint64_t accepted = endpoint->accepted;
	bool is_stuck = endpoint->had_backlog && accepted == endpoint->accepted_before;
	endpoint->accepted_before = accepted;
	endpoint->had_backlog =
		poll(&(struct pollfd){ .fd = endpoint->listener.fd, .events = POLLIN }, 1, 0) > 0;
	return is_stuck;
}
