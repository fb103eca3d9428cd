/* One request and its reply: admission, the body, the job and the record of it. */
#include "daemon/http/cors.h"
#include "daemon/http/file_reply.h"
#include "daemon/http/internal.h"
#include "daemon/http/lent_files.h"
#include "daemon/http/relay.h"
#include "daemon/http/request_body.h"
#include "daemon/http/response.h"
#include "daemon/job/attempts.h"
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"

enum {
	/* A lookup this short is over before a second thread would have started. */
	MAX_INLINE_TEXT_SIZE = 4 << 10,
	/* Of a body that was refused from its headers. */
	MAX_DISCARDED_BYTES = 16 << 20,
	/* A tree of JSON takes as much memory as a trace of this many times its size. */
	JSON_WEIGHT = 16,
};

struct exchange {
	struct ts_server *server;
	struct MHD_Connection *http;
	struct ts_connection *connection;
	struct ts_request_record record;
	struct ts_request request;
	struct ts_reply reply;
	struct ts_request_body *body;
	struct ts_relay *relay;
	/* The library cannot reply during an upload, so this waits while the rest is discarded. */
	struct ts_error *error;
	uint64_t bytes_to_discard;
	struct ts_buffer allowed_methods;
	const char *cors_origin; /* Lent by the library. */
	bool is_preflight, is_admitted;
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

/* Anonymous callers are told apart by address, so that one cannot use up the share of all. */
static const char *account_name(const struct ts_caller *caller)
{
	return *caller->name && !caller->is_anonymous ? caller->name : NULL;
}

/* A client that has sent a file thus makes sure that its next request sees it. */
static void heed_max_age(struct MHD_Connection *http, const struct ts_request *request)
{
	static const char name[] = "max-age=";
	const char *value =
		MHD_lookup_connection_value(http, MHD_HEADER_KIND, MHD_HTTP_HEADER_CACHE_CONTROL);
	if (!value || !(value = strcasestr(value, name)))
		return;
	value += strlen(name);
	uint64_t seconds;
	if (!ts_parse_decimal((struct ts_text){ value, strcspn(value, ", \t") }, &seconds) ||
	    seconds >= INT64_MAX / TS_SECOND)
		return;
	ts_error_destroy(ts_catalog_sync(request->service->store, (int64_t)seconds * TS_SECOND));
}

static struct ts_connection *connection_of(struct MHD_Connection *http)
{
	return MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* Once the library has decoded the path, a NUL in it looks like its end. */
void *ts_exchange_see_target(__attribute__((unused)) void *context, const char *target,
			     struct MHD_Connection *http)
{
	struct ts_connection *connection = connection_of(http);
	if (connection)
		connection->path_has_nul =
			target && memmem(target, strcspn(target, "?"), "%00", strlen("%00"));
	return NULL;
}

static struct ts_error *find_route(struct exchange *exchange, const char *method, const char *path)
{
	if (exchange->connection->path_has_nul)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "the path holds a NUL byte (%%00) after %.200s; remove it",
				       path);
	return ts_route_find(exchange->server->routes, method, path, &exchange->allowed_methods,
			     &exchange->request, &exchange->record.route);
}

static struct ts_error *admit(struct exchange *exchange, const struct ts_request_head *head,
			      const char *method, const char *path)
{
	struct ts_request *request = &exchange->request;
	const struct ts_route **route = &exchange->record.route;
	ts_cleanup_error struct ts_error *unrouted = find_route(exchange, method, path);
	struct ts_access *access = &exchange->server->access;
	struct ts_error *err = ts_access_check_origin(access, head);
	/* A browser sends no token with its preflight. */
	if (err || exchange->is_preflight ||
	    (err = ts_access_check(access, head, *route, &request->caller)))
		return err;
	exchange->is_admitted = true;
	if ((err = ts_connection_charge(exchange->connection, account_name(&request->caller))) ||
	    (err = ts_steal(unrouted)))
		return err;
	request->service = &exchange->server->service;
	request->account = exchange->connection->account;
	heed_max_age(exchange->http, request);
	MHD_get_connection_values_n(exchange->http, MHD_GET_ARGUMENT_KIND, add_query_option,
				    &request->options);
	if (ts_text_starts_with(ts_text_of(path), TS_TEXT("/buildid/")))
		ts_file_reply_read_limit(exchange->http, &request->options);
	if ((*route)->body == TS_BODY_NONE ||
	    ((*route)->job == ts_lookup &&
	     (err = ts_receive_lent_files(exchange->http, exchange->connection, request))))
		return err;
	return ts_request_body_create(exchange->http, (*route)->body,
				      exchange->server->settings->max_upload, request,
				      &exchange->body);
}

static enum MHD_Result queue(struct exchange *exchange, unsigned status,
			     struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	exchange->record.status = status;
	MHD_add_response_header(response, "X-Request-Id", exchange->record.id.text);
	if (exchange->cors_origin)
		ts_cors_add_headers(response, exchange->cors_origin, exchange->is_preflight);
	/* A caller who is refused must not keep a connection by asking again and again. */
	if (exchange->server->is_stopping || !exchange->connection->is_counted ||
	    !exchange->is_admitted)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	enum MHD_Result result = MHD_queue_response(exchange->http, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result send_error(struct exchange *exchange)
{
	struct ts_buffer *allowed = &exchange->allowed_methods;
	return queue(exchange, ts_error_code_status(exchange->error->code),
		     ts_response_of_error(exchange->error, exchange->record.id.text,
					  exchange->reply.stored_digest.text,
					  allowed->size ? ts_buffer_c_string(allowed) : NULL));
}

/* Storing a binary is no long job: the indexer has a queue of its own. */
static uint64_t input_size(const struct ts_route *route, const struct ts_request *request)
{
	if (route->job == ts_upload_binary || route->job == ts_add_companions)
		return 0;
	uint64_t size = request->text.size * (route->body == TS_BODY_TEXT ? 1 : JSON_WEIGHT);
	ts_vector_for_each (part, &request->parts)
		size += part->spool->size;
	return size;
}

static struct ts_error *run_job(struct exchange *exchange)
{
	const struct ts_route *route = exchange->record.route;
	struct ts_request *request = &exchange->request;
	bool is_text = route->body == TS_BODY_TEXT;
	struct ts_error *err = exchange->body ? ts_request_body_finish(exchange->body) : NULL;
	/* An upload that has arrived is stored, whether or not its client waits. */
	if (route->body != TS_BODY_UPLOAD)
		ts_cancel_init(&request->cancel, exchange->connection->fd,
			       !exchange->connection->is_local);
	TS_CANCEL_SCOPE(&request->cancel);
	if (err || (err = ts_request_add_input(request, input_size(route, request))))
		return err;
	if (route->body == TS_BODY_FILES)
		ts_isolate_job(request);
	if (route->streams && !(is_text && request->text.size <= MAX_INLINE_TEXT_SIZE))
		return ts_relay_start(route->job, request, &exchange->reply, &exchange->relay);
	err = ts_run_job(route->job, request, &exchange->reply);
	return err ? err : ts_buffer_check(&exchange->reply.out.buffer);
}

static enum MHD_Result respond(struct exchange *exchange)
{
	if (exchange->is_preflight)
		exchange->reply.head.outcome = TS_OUTCOME_EMPTY;
	else if (!exchange->error)
		exchange->error = run_job(exchange);
	if (exchange->error)
		return send_error(exchange);
	if (exchange->reply.file.name)
		return queue(exchange, MHD_HTTP_OK,
			     ts_file_reply_response(exchange->http, &exchange->reply));
	if (exchange->relay)
		return queue(exchange, MHD_HTTP_OK,
			     ts_relay_response(exchange->relay, exchange->connection));
	return queue(exchange, ts_reply_status(&exchange->reply),
		     ts_response_of_reply(&exchange->reply));
}

/* A client that sends its body unasked would see a broken pipe in place of an early refusal. */
static bool should_refuse_early(const struct exchange *exchange)
{
	return exchange->error->code == TS_ERROR_TOO_LARGE ||
	       ts_announced_size(exchange->http) > MAX_DISCARDED_BYTES ||
	       MHD_lookup_connection_value(exchange->http, MHD_HEADER_KIND, MHD_HTTP_HEADER_EXPECT);
}

static void copy_start(char *copy, size_t capacity, const char *text)
{
	memcpy(copy, text, strnlen(text, capacity - 1));
}

static enum MHD_Result begin(const struct ts_endpoint *endpoint, struct MHD_Connection *http,
			     const char *method, const char *path, const char *version,
			     void **state)
{
	struct ts_server *server = endpoint->server;
	struct ts_connection *connection = connection_of(http);
	struct exchange *exchange = connection ? calloc(1, sizeof(*exchange)) : NULL;
	if (!(*state = exchange))
		return MHD_NO;
	server->in_flight++;
	connection->has_sent_request = true;
	ts_connection_pause(connection);
	exchange->server = server;
	exchange->http = http;
	exchange->connection = connection;
	exchange->bytes_to_discard = MAX_DISCARDED_BYTES;
	struct ts_request_record *record = &exchange->record;
	record->id = ts_traffic_next_id(server->traffic);
	record->began_at = ts_now();
	copy_start(record->method, sizeof(record->method), method);
	copy_start(record->path, sizeof(record->path), path);

	exchange->cors_origin = ts_cors_origin(http, path, &endpoint->listener, server->settings);
	exchange->is_preflight = exchange->cors_origin && strcmp(method, "OPTIONS") == 0;
	struct ts_request_head head = { http, connection, &endpoint->listener, version,
					exchange->cors_origin };
	exchange->error = admit(exchange, &head, method, path);
	ts_connection_await(connection);
	return exchange->error && should_refuse_early(exchange) ? send_error(exchange) : MHD_YES;
}

/* What a refused body has taken is given back at once, not when its end has come. */
static void release_body(struct exchange *exchange)
{
	ts_request_body_destroy(ts_steal(exchange->body));
	ts_request_drop_body(&exchange->request);
}

static enum MHD_Result receive(struct exchange *exchange, const char *bytes, size_t size)
{
	exchange->record.body_bytes += size;
	if (!exchange->body) {
		if (size > exchange->bytes_to_discard)
			return MHD_NO;
		exchange->bytes_to_discard -= size;
	} else if ((exchange->error = ts_request_body_write(exchange->body, bytes, size))) {
		release_body(exchange);
		if (exchange->server->settings->max_upload > MAX_DISCARDED_BYTES)
			exchange->bytes_to_discard = exchange->server->settings->max_upload;
	}
	ts_connection_resume(exchange->connection, size);
	return MHD_YES;
}

enum MHD_Result ts_exchange_advance(void *context, struct MHD_Connection *http, const char *path,
				    const char *method, const char *version, const char *bytes,
				    size_t *size, void **state)
{
	struct exchange *exchange = *state;
	if (!exchange)
		return begin(context, http, method, path, version, state);
	ts_connection_pause(exchange->connection);
	size_t received = *size;
	*size = 0;
	return received ? receive(exchange, bytes, received) : respond(exchange);
}

void ts_exchange_end(__attribute__((unused)) void *context,
		     __attribute__((unused)) struct MHD_Connection *http, void **state,
		     enum MHD_RequestTerminationCode code)
{
	struct exchange *exchange = ts_steal(*state);
	if (!exchange)
		return;
	struct ts_server *server = exchange->server;
	struct ts_request_record *record = &exchange->record;
	ts_relay_destroy(exchange->relay);
	ts_request_body_destroy(exchange->body);
	ts_request_deinit(&exchange->request);
	ts_reply_deinit(&exchange->reply);

	record->caller = exchange->request.caller.name;
	record->peer = exchange->connection->peer;
	record->error = exchange->error;
	if (!record->status || exchange->request.cancel.is_cancelled ||
	    (code != MHD_REQUEST_TERMINATED_COMPLETED_OK && !exchange->error))
		record->status = TS_STATUS_CUT_SHORT;
	ts_traffic_add(server->traffic, record);

	ts_connection_await(exchange->connection);
	ts_error_destroy(exchange->error);
	ts_buffer_deinit(&exchange->allowed_methods);
	free(exchange);
	server->last_active = ts_now();
	server->in_flight--;
}
