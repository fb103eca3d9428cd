#include "daemon/http/server.h"

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "daemon/http/access.h"
#include "daemon/http/relay.h"
#include "daemon/http/request_body.h"
#include "daemon/http/response.h"

enum {
	MAX_CONNECTIONS = 1000,
	IDLE_TIMEOUT_SECONDS = 300,
	/* Bounds the headers, and sets how much is read and sent at a time. */
	CONNECTION_MEMORY = 256 << 10,
	/* A lookup this short is over before a second thread would have started. */
	MAX_INLINE_TEXT_SIZE = 4 << 10,
};

struct endpoint {
	struct ts_server *server;
	struct ts_listener listener;
	struct MHD_Daemon *daemon;
	bool quiesced;
};

struct ts_server {
	const struct ts_server_settings *settings;
	struct ts_service service;
	struct ts_access access;
	atomic_uint in_flight;
	atomic_int_fast64_t last_active;
	pthread_mutex_t endpoints_lock;
	size_t endpoint_count;
	struct endpoint endpoints[];
};

/* One request and its reply. */
struct exchange {
	const struct ts_route *route;
	struct ts_request request;
	struct ts_reply reply;
	struct ts_request_body *body;
	struct ts_relay *relay;
	/* The library cannot reply during an upload, so this waits while the rest is discarded. */
	struct ts_error *error;
	struct ts_buffer allowed_methods;
};

static enum MHD_Result add_query_option(void *context,
					__attribute__((unused)) enum MHD_ValueKind kind,
					const char *name, size_t name_size, const char *value,
					size_t value_size)
{
	if (name_size || value_size)
		ts_options_add(context, (struct ts_text){ name, name_size },
			       (struct ts_text){ value, value_size });
	return MHD_YES;
}

static struct ts_error *begin(const struct endpoint *endpoint, struct MHD_Connection *connection,
			      const char *method, const char *path, struct exchange *exchange)
{
	const struct ts_server_settings *settings = endpoint->server->settings;
	struct ts_request *request = &exchange->request;
	request->service = &endpoint->server->service;
	ts_cleanup_error struct ts_error *unrouted = ts_route_find(
		method, path, &exchange->allowed_methods, &request->id, &exchange->route);
	struct ts_error *err =
		ts_access_check(&endpoint->server->access, connection, &endpoint->listener,
				exchange->route, &request->caller);
	if (err || unrouted)
		return err ? err : ts_steal(unrouted);
	MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_query_option,
				    &request->options);
	if (exchange->route->body == TS_BODY_NONE)
		return NULL;
	return ts_request_body_create(connection, exchange->route->body, settings->max_upload,
				      request, &exchange->body);
}

static enum MHD_Result queue(struct MHD_Connection *connection, unsigned status,
			     struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	enum MHD_Result result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result send_error(struct MHD_Connection *connection, struct exchange *exchange)
{
	const struct ts_error *err = exchange->error;
	unsigned status = ts_error_code_status(err->code);
	if (status >= MHD_HTTP_INTERNAL_SERVER_ERROR && err->code != TS_ERROR_PENDING)
		ts_log("%s", err->message);
	struct ts_buffer *allowed = &exchange->allowed_methods;
	return queue(connection, status,
		     ts_response_of_error(err, exchange->reply.stored_digest.text,
					  allowed->size ? ts_buffer_c_string(allowed) : NULL));
}

static struct ts_error *run_job(struct exchange *exchange)
{
	const struct ts_route *route = exchange->route;
	struct ts_error *err = exchange->body ? ts_request_body_finish(exchange->body) : NULL;
	if (err)
		return err;
	bool is_short =
		route->body == TS_BODY_TEXT && exchange->request.text.size <= MAX_INLINE_TEXT_SIZE;
	if (route->streams && !is_short)
		return ts_relay_start(route->job, &exchange->request, &exchange->reply,
				      &exchange->relay);
	err = route->job(&exchange->request, &exchange->reply);
	return err ? err : ts_buffer_check(&exchange->reply.out.buffer);
}

static enum MHD_Result respond(struct MHD_Connection *connection, struct exchange *exchange)
{
	if (exchange->error || (exchange->error = run_job(exchange)))
		return send_error(connection, exchange);
	if (exchange->relay)
		return queue(connection, MHD_HTTP_OK, ts_relay_response(exchange->relay));
	return queue(connection, ts_reply_status(&exchange->reply),
		     ts_response_of_reply(&exchange->reply));
}

/* A client that sends its body unasked would see a broken pipe in place of an early refusal. */
static bool can_refuse_early(struct MHD_Connection *connection, const struct ts_error *err)
{
	return err->code == TS_ERROR_TOO_LARGE ||
	       MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_EXPECT);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method,
				  __attribute__((unused)) const char *version, const char *bytes,
				  size_t *size, void **state)
{
	const struct endpoint *endpoint = context;
	struct exchange *exchange = *state;
	if (!exchange) {
		if (!(*state = exchange = calloc(1, sizeof(*exchange))))
			return MHD_NO;
		endpoint->server->in_flight++;
		exchange->error = begin(endpoint, connection, method, path, exchange);
		if (exchange->error && can_refuse_early(connection, exchange->error))
			return send_error(connection, exchange);
		return MHD_YES;
	}
	if (!*size)
		return respond(connection, exchange);
	if (exchange->body && !exchange->error)
		exchange->error = ts_request_body_write(exchange->body, bytes, *size);
	*size = 0;
	return MHD_YES;
}

static void on_completion(void *context, __attribute__((unused)) struct MHD_Connection *connection,
			  void **state,
			  __attribute__((unused)) enum MHD_RequestTerminationCode code)
{
	struct ts_server *server = context;
	struct exchange *exchange = ts_steal(*state);
	if (!exchange)
		return;
	ts_relay_destroy(exchange->relay);
	ts_request_body_destroy(exchange->body);
	ts_request_deinit(&exchange->request);
	ts_reply_deinit(&exchange->reply);
	ts_error_destroy(exchange->error);
	ts_buffer_deinit(&exchange->allowed_methods);
	free(exchange);
	server->last_active = ts_now();
	server->in_flight--;
}

struct ts_error *ts_server_check_settings(const struct ts_server_settings *settings)
{
	ts_vector_for_each (address, &settings->addresses)
		if (!ts_is_unix_address(*address) && !settings->anonymous && !settings->token_file)
			return ts_error_format(
				TS_ERROR_BAD_OPTION,
				"--listen %s would let anyone who can reach it store "
				"and delete files; add --token-file, or --anonymous to allow that",
				*address);
	return NULL;
}

static struct ts_error *start(struct endpoint *endpoint)
{
	const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD |
			       MHD_USE_POLL | MHD_USE_ITC;
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, endpoint->listener.fd, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completion, endpoint->server },
		{ MHD_OPTION_END, 0, NULL },
	};
	endpoint->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, endpoint,
					    MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	if (!endpoint->daemon)
		return ts_error_format(TS_ERROR_INTERNAL, "cannot serve %s",
				       endpoint->listener.url);
	ts_log("listening on %s", endpoint->listener.url);
	return NULL;
}

struct ts_error *ts_server_create(const struct ts_server_settings *settings,
				  const struct ts_service *service, struct ts_server **ret)
{
	size_t count = settings->addresses.size;
	struct ts_server *server =
		calloc(1, sizeof(*server) + (count + 1) * sizeof(*server->endpoints));
	if (!server)
		return &ts_enomem;
	server->settings = settings;
	server->service = *service;
	server->service.server = server;
	server->access.settings = settings;
	server->last_active = ts_now();
	struct ts_error *err = ts_access_load(&server->access);
	for (size_t i = 0; i < count && !err; i++) {
		server->endpoints[server->endpoint_count++].server = server;
		err = ts_listener_init(&server->endpoints[i].listener, settings->addresses.data[i]);
	}
	for (size_t i = 0; i < count && !err; i++)
		err = start(&server->endpoints[i]);
	if (err)
		ts_server_destroy(server);
	else
		*ret = server;
	return err;
}

static struct ts_error *open_links_endpoint(struct ts_server *server, const char **url_ret)
{
	TS_HOLD(&server->endpoints_lock);
	struct endpoint *endpoint = &server->endpoints[server->settings->addresses.size];
	if (server->endpoints[0].quiesced)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the daemon is stopping; try again");
	if (!endpoint->daemon) {
		endpoint->server = server;
		struct ts_error *err = ts_listener_init(&endpoint->listener, "127.0.0.1:0");
		endpoint->listener.serves_links = true;
		if (err || (err = start(endpoint))) {
			ts_listener_deinit(&endpoint->listener);
			return err;
		}
		server->endpoint_count++;
	}
	*url_ret = endpoint->listener.url;
	return NULL;
}

struct ts_error *ts_create_link(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_server *server = request->service->server;
	if (!server->settings->links)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "this daemon opens no port for a browser; start it with "
				       "--links, or use --server private");
	const char *url = NULL;
	struct ts_link_secret secret;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = open_links_endpoint(server, &url)) ||
	    (err = ts_links_add(&server->access.links, &request->caller, ts_now(), &secret)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "url", url);
	ts_json_string(&json, "token", secret.text);
	ts_json_number(&json, "expires_in", TS_LINK_LIFETIME / TS_SECOND);
	return ts_reply_end_json(reply, &json);
}

void ts_server_quiesce(struct ts_server *server)
{
	TS_HOLD(&server->endpoints_lock);
	for (size_t i = 0; i < server->endpoint_count; i++) {
		struct endpoint *endpoint = &server->endpoints[i];
		ts_listener_withdraw(&endpoint->listener);
		if (endpoint->daemon && !endpoint->quiesced)
			MHD_quiesce_daemon(endpoint->daemon);
		endpoint->quiesced = true;
	}
}

void ts_server_destroy(struct ts_server *server)
{
	if (!server)
		return;
	ts_server_quiesce(server);
	for (size_t i = 0; i < server->endpoint_count; i++) {
		if (server->endpoints[i].daemon)
			MHD_stop_daemon(server->endpoints[i].daemon);
		ts_listener_deinit(&server->endpoints[i].listener);
	}
	ts_access_deinit(&server->access);
	free(server);
}

bool ts_server_is_busy(const struct ts_server *server)
{
	return server->in_flight;
}

int64_t ts_server_last_active(const struct ts_server *server)
{
	return ts_server_is_busy(server) ? ts_now() : server->last_active;
}
