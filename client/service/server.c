#include "client/service/server.h"

#include <arpa/inet.h>
#include <errno.h>

#include "client/console.h"
#include "client/http/connect.h"
#include "client/http/curl.h"
#include "client/http/plain.h"
#include "client/http/session.h"
#include "client/http/timeouts.h"
#include "client/path.h"
#include "client/service/backoff.h"
#include "client/service/private_daemon.h"
#include "client/wording.h"

#define SYSTEM_ADDRESS "unix:/run/tracesym/socket"
#define PRIVATE_NAME "the private daemon"

enum {
	MAX_RECONNECTS = 3,
	MAX_BUSY_REPLIES = 10,
};

struct ts_server_handle {
	enum {
		AUTOMATIC,
		PRIVATE,
		UNIX,
		TCP,
		CURL
	} kind;
	bool is_named, is_local, never_starts;
	bool resumes; /* It may be a balancer, and no command has set the retries. */
	unsigned retries;
	char *address;
	char *authority, *host; /* Of a URL: with and without the port. */
	const char *port;
	struct ts_plain_http plain;
	struct ts_curl_http *curl;
};

void ts_server_destroy(struct ts_server_handle *server)
{
	if (!server)
		return;
	ts_plain_http_deinit(&server->plain);
	ts_curl_http_destroy(server->curl);
	free(server->address);
	free(server->authority);
	free(server->host);
	free(server);
}
TS_DEFINE_CLEANUP(struct ts_server_handle *, ts_server_destroy)

static const char *nonempty_variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

static const char *after_prefix(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool fits_in_header(const char *text)
{
	for (; *text; text++)
		if (*text <= ' ' || *text > '~')
			return false;
	return true;
}

static bool is_loopback(const char *host)
{
	struct in_addr address;
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
	       (inet_pton(AF_INET, host, &address) == 1 &&
		ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* libcurl decides whether no_proxy excepts the host. */
static bool proxy_is_set(void)
{
	return nonempty_variable("http_proxy") || nonempty_variable("all_proxy") ||
	       nonempty_variable("ALL_PROXY");
}

static struct ts_error *bad_address(const char *address)
{
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "'%s' is not a server's address; give http://HOST:PORT, "
			       "https://HOST:PORT, unix:PATH or private",
			       address);
}

static struct ts_error *check_token_is_hidden(const struct ts_server_handle *server)
{
	const char *consent = nonempty_variable("TRACESYM_ALLOW_PLAIN_HTTP");
	if (!server->plain.token || server->is_local || (consent && strcmp(consent, "1") == 0))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "TRACESYM_TOKEN would cross the network to %s unencrypted; use "
			       "https://, or set TRACESYM_ALLOW_PLAIN_HTTP=1 on a trusted network",
			       server->address);
}

/* @p rest follows the scheme: HOST or [HOST], then :PORT and /PATH if any. */
static struct ts_error *parse_url(struct ts_server_handle *server, char *rest, bool is_secure)
{
	for (size_t size = strlen(rest); size && rest[size - 1] == '/'; size--)
		rest[size - 1] = '\0';
	server->plain.prefix = strchrnul(rest, '/');
	if (!(server->authority = strndup(rest, server->plain.prefix - rest)))
		return &ts_enomem;
	bool bracketed = *rest == '[';
	const char *host = server->authority + bracketed;
	const char *end = strchrnul(host, bracketed ? ']' : ':');
	const char *tail = end + (*end == ']');
	uint64_t port;
	if (end == host || (bracketed && !*end) || !fits_in_header(rest) || strpbrk(rest, "@?#") ||
	    (*tail && (*tail != ':' || !ts_parse_decimal(ts_text_of(tail + 1), &port) || !port ||
		       port > UINT16_MAX)))
		return bad_address(server->address);
	if (!(server->host = strndup(host, end - host)))
		return &ts_enomem;
	server->port = *tail ? tail + 1 : "80";
	server->plain.host = server->authority;
	server->is_local = is_loopback(server->host);
	server->resumes = true;
	ts_session_resume(server->address);
	server->kind = is_secure || (!server->is_local && proxy_is_set()) ? CURL : TCP;
	return is_secure ? NULL : check_token_is_hidden(server);
}

static struct ts_error *parse_address(struct ts_server_handle *server, const char *address)
{
	const char *rest;
	if (!(server->address = strdup(address)))
		return &ts_enomem;
	server->is_named = true;
	server->plain.name = server->address;
	server->plain.token = nonempty_variable("TRACESYM_TOKEN");
	if (server->plain.token && !fits_in_header(server->plain.token))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "TRACESYM_TOKEN holds a blank, a line end or a byte that is "
				       "not ASCII; set it to the bare secret");
	if ((rest = after_prefix(address, "unix:")) && *rest) {
		server->kind = UNIX;
		return NULL;
	}
	bool is_secure = (rest = after_prefix(address, "https://"));
	if (!is_secure && !(rest = after_prefix(address, "http://")))
		return bad_address(address);
	return parse_url(server, server->address + (rest - address), is_secure);
}

struct ts_error *ts_server_create(const char *address, struct ts_server_handle **ret)
{
	struct ts_error *err;
	ts_cleanup(ts_server_destroyp) struct ts_server_handle *server = malloc(sizeof(*server));
	if (!server)
		return &ts_enomem;
	*server = (struct ts_server_handle){
		.kind = AUTOMATIC,
		.is_local = true,
		.plain = { .fd = -1, .name = PRIVATE_NAME, .host = "localhost", .prefix = "" },
	};
	if (!address)
		address = nonempty_variable("TRACESYM_SERVER");
	if (address && strcmp(address, "private") == 0)
		server->kind = PRIVATE;
	else if (address && (err = parse_address(server, address)))
		return err;
	*ret = ts_steal(server);
	return NULL;
}

struct ts_error *ts_server_copy(const struct ts_server_handle *server,
				struct ts_server_handle **ret)
{
	struct ts_error *err =
		ts_server_create(server->kind == PRIVATE ? "private" : server->address, ret);
	if (err)
		return err;
	(*ret)->retries = server->retries;
	(*ret)->resumes = server->resumes;
	return NULL;
}

void ts_server_set_retries(struct ts_server_handle *server, unsigned retries)
{
	server->retries = retries;
	server->resumes = false;
}

const char *ts_server_name(const struct ts_server_handle *server)
{
	return server->plain.name;
}

bool ts_server_is_named(const struct ts_server_handle *server)
{
	return server->is_named;
}

bool ts_server_is_local(const struct ts_server_handle *server)
{
	return server->is_local;
}

bool ts_server_borrows(const struct ts_server_handle *server)
{
	return server->kind != TCP && server->kind != CURL;
}

void ts_server_never_start(struct ts_server_handle *server)
{
	server->never_starts = true;
}

static int connect_unix_address(const char *address)
{
	return ts_connect_unix(address + strlen("unix:"));
}

static struct ts_error *unreachable(const struct ts_server_handle *server, const char *cause)
{
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "no daemon answers at %s (%s); start tracesymd there, correct the "
			       "address or use --server private",
			       ts_server_name(server), cause);
}

static struct ts_error *connect_plain(struct ts_server_handle *server)
{
	int *fd = &server->plain.fd;
	if (server->kind == AUTOMATIC) {
		server->kind = (*fd = connect_unix_address(SYSTEM_ADDRESS)) < 0 ? PRIVATE : UNIX;
		if (server->kind == UNIX)
			server->plain.name = SYSTEM_ADDRESS;
	}
	if (*fd >= 0)
		return NULL;
	if (server->kind == PRIVATE)
		return ts_private_daemon_connect(!server->never_starts, fd);
	if (server->kind == UNIX)
		return (*fd = connect_unix_address(server->plain.name)) < 0
			       ? unreachable(server, strerror(errno))
			       : NULL;
	ts_cleanup_error struct ts_error *cause = ts_connect_tcp(server->host, server->port, fd);
	return cause ? unreachable(server, cause->message) : NULL;
}

/* Every request of the API may be repeated. So when a daemon has dropped an idle connection, or a
 * private one has exited just as we came, connect again, provided that no reply had begun. */
static struct ts_error *exchange_plain(struct ts_server_handle *server,
				       const struct ts_http_request *request,
				       struct ts_response *response)
{
	for (int reconnects = 0;; reconnects++) {
		bool was_connected = server->plain.fd >= 0;
		struct ts_error *err = connect_plain(server);
		if (err)
			return err;
		err = ts_plain_http_exchange(&server->plain, request, response);
		response->broke_off = err && server->plain.hung_up;
		if (!err || !server->plain.hung_up || response->status ||
		    reconnects == MAX_RECONNECTS || (!was_connected && server->kind != PRIVATE))
			return err;
		ts_error_destroy(err);
		ts_response_deinit(response);
	}
}

static struct ts_error *exchange(struct ts_server_handle *server,
				 const struct ts_http_request *request,
				 struct ts_response *response)
{
	struct ts_error *err;
	ts_response_deinit(response);
	if (server->kind != CURL)
		return exchange_plain(server, request, response);
	if (!server->curl &&
	    (err = ts_curl_http_create(server->address, server->plain.token, &server->curl)))
		return err;
	return ts_curl_http_exchange(server->curl, request, response);
}

json_t *ts_response_json(const struct ts_response *response)
{
	json_t *json = ts_json_parse_reply(ts_buffer_view(&response->body));
	if (json_is_object(json))
		return json;
	json_decref(json);
	return NULL;
}

const char *ts_without_label(const char *sentence, const char *path)
{
	const char *label = ts_path_base(path);
	size_t size = strlen(label);
	return strncmp(sentence, label, size) == 0 && strncmp(sentence + size, ": ", 2) == 0
		       ? sentence + size + 2
		       : sentence;
}

struct ts_error *ts_response_blame(const struct ts_response *response, struct ts_error *err,
				   const char *name)
{
	bool is_refusal = err && response->status >= 400 && err->code != TS_ERROR_BAD_OPTION &&
			  err->code != TS_ERROR_UNAVAILABLE && err->code != TS_ERROR_UNAUTHORIZED;
	if (!is_refusal || !name)
		return err;
	const char *bare = ts_without_label(err->message, name);
	if (bare != err->message)
		memmove(err->message, bare, strlen(bare) + 1);
	return ts_error_prefix(err, "%s", name);
}

static struct ts_error *refusal(const struct ts_server_handle *server,
				const struct ts_response *response)
{
	ts_cleanup_json json_t *problem = ts_response_json(response);
	const char *name = ts_json_member(problem, "code");
	const char *detail = ts_json_member(problem, "detail");
	if (!name || !detail)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "%s answered with HTTP status %d and no reason; check that "
				       "tracesymd runs at this address",
				       ts_server_name(server), response->status);
	enum ts_error_code code = TS_ERROR_INTERNAL; /* For the codes of a newer daemon. */
	ts_error_code_parse(name, &code);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer message = { 0 };
	ts_append_reworded(&message, ts_text_of(detail),
			   code == TS_ERROR_BAD_OPTION || code == TS_ERROR_UNBOUND);
	if (!ts_buffer_c_string(&message))
		return &ts_enomem;
	struct ts_error *err = ts_error_format(code, "%s", message.data);
	if (err != &ts_enomem)
		err->line = json_integer_value(json_object_get(problem, "line"));
	return err;
}

struct attempts {
	unsigned busy, failed;
	struct ts_resumption resumption;
};

/* A daemon's own refusals are JSON, and a balancer's are not. */
static bool was_cut_off(const struct ts_response *response)
{
	if (response->status < 502 || response->status > 504)
		return response->broke_off;
	ts_cleanup_json json_t *problem = ts_response_json(response);
	return !ts_json_member(problem, "code");
}

static bool waits_to_try_again(const struct ts_server_handle *server,
			       const struct ts_response *response, const struct ts_error *err,
			       struct attempts *attempts)
{
	bool is_busy = response->status == 429 || err->code == TS_ERROR_OVERLOADED;
	if (err->code == TS_ERROR_PENDING) {
		ts_back_off(response, 0);
	} else if (is_busy && attempts->busy + 1 < MAX_BUSY_REPLIES) {
		ts_back_off(response, attempts->busy++);
	} else if (attempts->failed < server->retries && ts_is_passing_failure(response, err)) {
		ts_say_warning("trying again: %s", err->message);
		ts_back_off(response, attempts->failed++);
	} else {
		return server->resumes && was_cut_off(response) &&
		       ts_resumption_try_again(&attempts->resumption);
	}
	return true;
}

struct ts_error *ts_server_send(struct ts_server_handle *server,
				const struct ts_http_request *request, struct ts_response *response)
{
	if (!request->target)
		return &ts_enomem;
	struct ts_error *err = NULL;
	struct attempts attempts = { 0 };
	struct ts_http_request resumable = *request;
	resumable.resumption = server->resumes ? &attempts.resumption : NULL;
	ts_progress_begin(request->verb, request->subject);
	do {
		ts_error_destroy(err);
		err = exchange(server, &resumable, response);
		if (!err && (err = ts_timeouts_check(response, ts_server_name(server))))
			break;
		if (!err && response->status >= 300)
			err = refusal(server, response);
	} while (err && waits_to_try_again(server, response, err, &attempts));
	ts_progress_end();
	err = ts_output_end_reply(request->output, err);
	return ts_resumption_finish(&attempts.resumption, err);
}

struct ts_error *ts_server_call(struct ts_server_handle *server, const char *method,
				const char *target, json_t **ret)
{
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_http_request request = { .method = method, .target = target };
	struct ts_error *err = ts_server_send(server, &request, &response);
	if (!err && ret)
		*ret = ts_response_json(&response);
	return err;
}

struct ts_error *ts_server_confused(const struct ts_server_handle *server)
{
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "%s does not answer as tracesymd does; check the address",
			       ts_server_name(server));
}
