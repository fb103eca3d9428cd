#include "client/http/curl.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

#include "client/console.h"
#include "client/http/timeouts.h"
#include "client/path.h"
#include "common/file.h"

#define CURL_FUNCTIONS(X)                                                                          \
	X(easy_init)                                                                               \
	X(easy_cleanup)                                                                            \
	X(easy_reset)                                                                              \
	X(easy_setopt)                                                                             \
	X(easy_perform)                                                                            \
	X(easy_strerror)                                                                           \
	X(slist_append)                                                                            \
	X(slist_free_all)

struct ts_curl_http {
#define X(name) __typeof__(curl_##name) *(name);
	CURL_FUNCTIONS(X)
#undef X
	CURL *handle;
	const char *url, *token;
	char message[CURL_ERROR_SIZE];
};

struct curl_transfer {
	const struct ts_http_request *request;
	struct ts_response *response;
	size_t part;	 /* The place in the body that is sent next. */
	uint64_t offset; /* In that part. */
	struct ts_error *err;
};

static bool load(struct ts_curl_http *http)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);
	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
	bool complete = library;
#define X(name) complete = complete && (http->name = dlsym(library, "curl_" #name));
	CURL_FUNCTIONS(X)
#undef X
	return complete && (http->handle = http->easy_init());
}

struct ts_error *ts_curl_http_create(const char *url, const char *token, struct ts_curl_http **ret)
{
	ts_cleanup_free struct ts_curl_http *http = calloc(1, sizeof(*http));
	if (!http)
		return &ts_enomem;
	if (!load(http))
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "reaching %s takes libcurl.so.4, which cannot be loaded; "
				       "install libcurl",
				       url);
	http->url = url;
	http->token = token;
	*ret = ts_steal(http);
	return NULL;
}

void ts_curl_http_destroy(struct ts_curl_http *http)
{
	if (http)
		http->easy_cleanup(http->handle);
	free(http);
}

static size_t give_body(char *bytes, size_t unit, size_t count, void *state)
{
	struct curl_transfer *transfer = state;
	for (; transfer->part < transfer->request->part_count; transfer->part++) {
		const struct ts_body_part *part = &transfer->request->parts[transfer->part];
		uint64_t left = ts_body_part_size(part) - transfer->offset;
		size_t size = left < unit * count ? left : unit * count;
		if (!size) {
			transfer->offset = 0;
			continue;
		}
		if (!part->file)
			memcpy(bytes, part->text.data + transfer->offset, size);
		else if ((transfer->err = ts_read_at(part->file->fd, bytes, size, transfer->offset,
						     part->file->name, &size)) ||
			 (!size && (transfer->err = ts_local_file_check_unchanged(part->file))))
			return CURL_READFUNC_ABORT;
		transfer->offset += size;
		return size ? size : CURL_READFUNC_ABORT;
	}
	return 0;
}

static int rewind_body(void *state, curl_off_t offset, int origin)
{
	struct curl_transfer *transfer = state;
	if (offset || origin != SEEK_SET)
		return CURL_SEEKFUNC_CANTSEEK;
	transfer->part = transfer->offset = 0;
	return CURL_SEEKFUNC_OK;
}

static size_t take_line(const char *bytes, size_t unit, size_t count, void *state)
{
	struct curl_transfer *transfer = state;
	struct ts_text line = { bytes, unit * count };
	if (!transfer->response->status)
		transfer->err = ts_response_add_line(transfer->response, line);
	return transfer->err ? 0 : line.size;
}

static size_t take_body(const char *bytes, size_t unit, size_t count, void *state)
{
	struct curl_transfer *transfer = state;
	struct ts_text text = { bytes, unit * count };
	transfer->err = ts_response_add_body(transfer->response, transfer->request, text);
	return transfer->err ? 0 : text.size;
}

static int show_progress(void *state, curl_off_t to_receive, curl_off_t received,
			 curl_off_t to_send, curl_off_t sent)
{
	(void)state, (void)to_receive, (void)received;
	ts_progress_update(sent, sent < to_send ? to_send : 0);
	return 0;
}

static void set_connection_options(struct ts_curl_http *http)
{
	long silence = ts_timeouts()->silence_seconds;
	http->easy_setopt(http->handle, CURLOPT_ERRORBUFFER, http->message);
	/* This covers the TLS handshake, in which a daemon that hangs is silent too. */
	http->easy_setopt(http->handle, CURLOPT_CONNECTTIMEOUT,
			  silence < TS_CONNECT_SECONDS ? silence : (long)TS_CONNECT_SECONDS);
	http->easy_setopt(http->handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
	http->easy_setopt(http->handle, CURLOPT_LOW_SPEED_TIME, silence);
	http->easy_setopt(http->handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	http->easy_setopt(http->handle, CURLOPT_BUFFERSIZE, 256L << 10);
	if (http->token) {
		http->easy_setopt(http->handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		http->easy_setopt(http->handle, CURLOPT_XOAUTH2_BEARER, http->token);
	}
	/* The curl command reads these variables; its library does not. */
	const char *authorities = getenv("CURL_CA_BUNDLE");
	if (!authorities || !*authorities)
		authorities = getenv("SSL_CERT_FILE");
	if (authorities && *authorities)
		http->easy_setopt(http->handle, CURLOPT_CAINFO, authorities);
}

static void set_transfer_options(const struct ts_curl_http *http, struct curl_transfer *transfer)
{
	http->easy_setopt(http->handle, CURLOPT_HEADERFUNCTION, take_line);
	http->easy_setopt(http->handle, CURLOPT_HEADERDATA, transfer);
	http->easy_setopt(http->handle, CURLOPT_WRITEFUNCTION, take_body);
	http->easy_setopt(http->handle, CURLOPT_WRITEDATA, transfer);
	http->easy_setopt(http->handle, CURLOPT_XFERINFOFUNCTION, show_progress);
	http->easy_setopt(http->handle, CURLOPT_NOPROGRESS, 0L);
	http->easy_setopt(http->handle, CURLOPT_CUSTOMREQUEST, transfer->request->method);
	if (!ts_request_has_body(transfer->request))
		return;
	http->easy_setopt(http->handle, CURLOPT_POST, 1L);
	http->easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE_LARGE,
			  (curl_off_t)ts_request_body_size(transfer->request));
	http->easy_setopt(http->handle, CURLOPT_READFUNCTION, give_body);
	http->easy_setopt(http->handle, CURLOPT_READDATA, transfer);
	http->easy_setopt(http->handle, CURLOPT_SEEKFUNCTION, rewind_body);
	http->easy_setopt(http->handle, CURLOPT_SEEKDATA, transfer);
}

struct ts_error *ts_curl_http_exchange(struct ts_curl_http *http,
				       const struct ts_http_request *request,
				       struct ts_response *response)
{
	ts_cleanup_free char *url = ts_path_format("%s%s", http->url, request->target);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer lines = { 0 };
	ts_append_headers(request, &lines);
	struct curl_slist *headers = NULL, *longer = NULL;
	for (char *rest = ts_buffer_c_string(&lines), *line;
	     rest && (line = strtok_r(rest, "\r\n", &rest)) &&
	     (longer = http->slist_append(headers, line));)
		headers = longer;
	if (!url || !longer) {
		http->slist_free_all(headers);
		return &ts_enomem;
	}
	struct curl_transfer transfer = { .request = request, .response = response };
	http->easy_reset(http->handle);
	set_connection_options(http);
	set_transfer_options(http, &transfer);
	http->easy_setopt(http->handle, CURLOPT_URL, url);
	http->easy_setopt(http->handle, CURLOPT_HTTPHEADER, headers);
	CURLcode result = http->easy_perform(http->handle);
	http->slist_free_all(headers);
	if (transfer.err || result == CURLE_OK)
		return transfer.err;
	response->broke_off = result == CURLE_GOT_NOTHING || result == CURLE_PARTIAL_FILE ||
			      result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR ||
			      result == CURLE_HTTP2_STREAM;
	/* A minimal system has no file of authorities at all. */
	bool is_untrusted =
		result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
	return ts_error_format(TS_ERROR_UNAVAILABLE, "cannot talk to %s (%s); %s", http->url,
			       http->message[0] ? http->message : http->easy_strerror(result),
			       is_untrusted ? "name its certificate authority in SSL_CERT_FILE"
					    : "check the address and the proxy settings");
}
