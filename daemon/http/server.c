#include "daemon/http/server.h"

#include <netinet/in.h>

#include "common/lock.h"
#include "common/log.h"
#include "daemon/http/internal.h"
#include "daemon/http/proxies.h"
#include "daemon/http/routes.h"

enum {
	MAX_CONNECTION_LIMIT = 100000,
	MIN_BODY_MEMORY = 1 << 20,
};
#define MIN_CLIENT_TIMEOUT (10 * TS_MILLISECOND)
#define MAX_CLIENT_TIMEOUT (TS_SECOND * 24 * 3600)

static struct ts_error *check_tcp_is_guarded(const struct ts_server_settings *settings,
					     const char *address)
{
	if (settings->anonymous || settings->token_file)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "listening on %s would let anyone who can reach it store and read "
			       "files; add --token-file, or --anonymous to allow that",
			       address);
}

static bool is_on_loopback(const struct ts_listener *listener)
{
	union {
		struct sockaddr any;
		struct sockaddr_in four;
		struct sockaddr_in6 six;
	} address = { .six = { 0 } };
	if (getsockname(listener->fd, &address.any, &(socklen_t){ sizeof(address) }) < 0)
		return false;
	return address.any.sa_family == AF_INET
		       ? ntohl(address.four.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&address.six.sin6_addr);
}

static struct ts_error *check_tokens_are_hidden(const struct ts_server_settings *settings,
						const struct ts_listener *listener)
{
	if (!settings->token_file || settings->allows_plain_http || !listener->host ||
	    listener->is_secure || is_on_loopback(listener))
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_OPTION,
		"tokens would cross the network to %s unencrypted; add --tls-cert and --tls-key, "
		"or --allow-plain-http if only a TLS proxy or a trusted network reaches it",
		listener->url);
}

static bool is_origin(const char *text)
{
	const char *separator = strstr(text, "://");
	const char *authority = separator ? separator + strlen("://") : "";
	return *authority && !strpbrk(authority, "/*, ");
}

static const char *find_fault(const struct ts_server_settings *settings)
{
	if (!settings->tls_cert != !settings->tls_key)
		return "give both --tls-cert and --tls-key, or neither";
	if (settings->client_timeout < MIN_CLIENT_TIMEOUT ||
	    settings->client_timeout > MAX_CLIENT_TIMEOUT)
		return "give a --client-timeout from 10ms to 1d";
	if (settings->limits[TS_CONNECTIONS] > MAX_CONNECTION_LIMIT)
		return "give a --max-connections of at most 100000";
	if (settings->limits[TS_BODY_BYTES] < MIN_BODY_MEMORY)
		return "give a --body-memory-limit of at least 1M";
	ts_vector_for_each (host, &settings->allowed_hosts)
		if (strpbrk(*host, "/*, "))
			return "give each --allow-host as one NAME or NAME:PORT, without a scheme";
	ts_vector_for_each (origin, &settings->allowed_origins)
		if (!is_origin(*origin))
			return "give each --allow-origin as one https://NAME or https://NAME:PORT, "
			       "without a path";
	return NULL;
}

struct ts_error *ts_server_check_settings(const struct ts_server_settings *settings)
{
	struct ts_error *err;
	ts_vector_for_each (address, &settings->addresses)
		if (!ts_is_unix_address(*address) &&
		    (err = check_tcp_is_guarded(settings, *address)))
			return err;
	const char *fault = find_fault(settings);
	return fault ? ts_error_format(TS_ERROR_BAD_OPTION, "%s", fault) : NULL;
}

struct ts_error *ts_server_check_files(const struct ts_server_settings *settings)
{
	ts_cleanup(ts_tokens_deinit) struct ts_tokens tokens = { 0 };
	ts_cleanup(ts_tls_deinit) struct ts_tls tls = { 0 };
	struct ts_error *err =
		settings->token_file ? ts_tokens_read(settings->token_file, &tokens) : NULL;
	return err || !settings->tls_cert
		       ? err
		       : ts_tls_load(&tls, settings->tls_cert, settings->tls_key);
}

static struct ts_error *load_certificate(struct ts_server *server)
{
	const struct ts_server_settings *settings = server->settings;
	return settings->tls_cert ? ts_tls_load(&server->tls, settings->tls_cert, settings->tls_key)
				  : NULL;
}

static bool was_passed_in(const struct ts_server *server, const char *address)
{
	for (size_t i = 0; i < server->settings->passed_socket_count; i++)
		if (ts_listener_has_address(&server->endpoints[i].listener, address))
			return true;
	return false;
}

static struct ts_error *open_listeners(struct ts_server *server)
{
	const struct ts_server_settings *settings = server->settings;
	bool is_secure = settings->tls_cert;
	struct ts_error *err;
	for (size_t i = 0; i < settings->passed_socket_count; i++) {
		struct ts_listener *listener = ts_endpoint_add(server);
		if ((err = ts_listener_adopt(listener, settings->first_passed_socket + (int)i,
					     is_secure)) ||
		    (listener->host && (err = check_tcp_is_guarded(settings, listener->url))))
			return err;
	}
	ts_vector_for_each (address, &settings->addresses)
		if (!was_passed_in(server, *address) &&
		    (err = ts_listener_init(ts_endpoint_add(server), *address, is_secure)))
			return err;
	for (size_t i = 0; i < server->endpoint_count; i++)
		if ((err = check_tokens_are_hidden(settings, &server->endpoints[i].listener)))
			return err;
	return NULL;
}

static struct ts_error *start(struct ts_server *server)
{
	const struct ts_server_settings *settings = server->settings;
	struct ts_error *err;
	if ((err = ts_traffic_create(server->routes, settings->quiet, settings->log_limit,
				     &server->traffic)) ||
	    (err = ts_limiter_create(settings->limits, &server->limiter)) ||
	    (err = ts_access_load(&server->access)) || (err = load_certificate(server)) ||
	    (err = ts_find_proxy_users(&server->access.proxy_users)) ||
	    (err = open_listeners(server)))
		return err;
	server->connections.limiter = server->service.limiter = server->limiter;
	server->connections.timeout = settings->client_timeout;
	TS_HOLD(&server->endpoints_lock);
	for (size_t i = 0; i < server->endpoint_count && !err; i++)
		err = ts_endpoint_start(&server->endpoints[i]);
	return err;
}

struct ts_error *ts_server_create(const struct ts_server_settings *settings,
				  const struct ts_service *service, struct ts_server **ret)
{
	size_t most = settings->passed_socket_count + settings->addresses.size + settings->links;
	struct ts_server *server = calloc(1, sizeof(*server) + most * sizeof(*server->endpoints));
	if (!server)
		return &ts_enomem;
	server->settings = server->access.settings = settings;
	server->routes = &ts_routes;
	server->service = *service;
	server->service.server = server;
	server->last_active = ts_now();
	struct ts_error *err = start(server);
	if (err)
		ts_server_destroy(server);
	else
		*ret = server;
	return err;
}

static bool report_reload(struct ts_error *err, const char *what, const char *fallback)
{
	if (!err)
		ts_log("reloaded the %s", what);
	ts_log_error(ts_error_prefix(err, "%s", fallback));
	return !err;
}

bool ts_server_reload(struct ts_server *server)
{
	bool is_whole = true;
	if (server->settings->token_file)
		is_whole &= report_reload(ts_access_load(&server->access), "tokens",
					  "keeping only the former tokens that are still listed");
	if (server->settings->tls_cert)
		is_whole &= report_reload(load_certificate(server), "certificate",
					  "keeping the former certificate");
	server->reload_failed = !is_whole;
	return is_whole;
}

int64_t ts_server_drop_slow_clients(struct ts_server *server)
{
	return ts_connections_sweep(&server->connections);
}

struct ts_error *ts_server_check_health(struct ts_server *server)
{
	TS_HOLD(&server->endpoints_lock);
	for (size_t i = 0; i < server->endpoint_count; i++)
		if (ts_endpoint_is_stuck(&server->endpoints[i]))
			return ts_error_format(TS_ERROR_INTERNAL, "%s accepts no connections",
					       server->endpoints[i].listener.url);
	return NULL;
}

void ts_server_quiesce(struct ts_server *server)
{
	TS_HOLD(&server->endpoints_lock);
	server->is_stopping = true;
	for (size_t i = 0; i < server->endpoint_count; i++)
		ts_endpoint_quiesce(&server->endpoints[i]);
}

void ts_server_destroy(struct ts_server *server)
{
	if (!server)
		return;
	ts_server_quiesce(server);
	for (size_t i = 0; i < server->endpoint_count; i++)
		ts_endpoint_deinit(&server->endpoints[i]);
	ts_access_deinit(&server->access);
	ts_tls_deinit(&server->tls);
	ts_limiter_destroy(server->limiter);
	ts_traffic_destroy(server->traffic);
	free(server);
}

bool ts_server_is_busy(struct ts_server *server)
{
	/* In this order, since a request is in flight before its connection counts as used. */
	return ts_connections_expect_request(&server->connections) || server->in_flight;
}

int64_t ts_server_last_active(struct ts_server *server)
{
	int64_t now = ts_now();
	return server->in_flight || ts_links_are_in_use(&server->access.links, now)
		       ? now
		       : server->last_active;
}
