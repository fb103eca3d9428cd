#include "daemon/s3/request.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/curl_protocols.h"
#include "common/file.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/random.h"
#include "daemon/s3/xml.h"

enum {
	MAX_IDLE_HANDLES = 32,
	MAX_REPLY_SIZE = 16 << 20,
	MAX_ATTEMPTS = 8,
	MAX_HASTY_ATTEMPTS = 2,
	TRANSFER_BUFFER_SIZE = 512 << 10
};

#define FIRST_BACKOFF (50 * TS_MILLISECOND)
#define MAX_BACKOFF TS_SECOND
#define MAX_TIMEOUT (TS_SECOND * 60 * 60 * 24)

struct ts_s3 {
	struct ts_s3_address address;
	const char *access_key, *secret_key, *session_token; /* In the environment. */
	int64_t timeout;
	atomic_bool stopped, down, refused;
	atomic_uint_fast64_t requests, failures, bytes_sent, bytes_received;

	pthread_mutex_t lock;
	CURL *idle[MAX_IDLE_HANDLES]; /* Each keeps its connection open. */
	size_t idle_count;
};

/* A request, over all its attempts. */
struct exchange {
	struct ts_s3 *s3;
	struct ts_s3_request *request;
	struct ts_buffer url;
	struct curl_slist *headers;
	uint64_t body_size, delivered;
	int64_t stall;
	struct ts_error *own_error; /* Of the file or the sink, and no fault of the store. */

	CURL *curl;
	uint64_t sent, received, moved, resumed_at;
	int64_t moved_at;
	struct ts_buffer reply;
};

enum verdict {
	SERVED,
	MAY_PASS,
	REFUSED
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

static struct ts_error *read_credential(const char *name, bool required, const char **ret)
{
	if (!(*ret = variable(name)) && required)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--object-store needs %s in the environment", name);
	for (const char *c = *ret; c && *c; c++)
		if (*c <= ' ' || *c > '~')
			return ts_error_format(
				TS_ERROR_BAD_OPTION,
				"%s holds a blank, a line end or a character that is "
				"not ASCII; remove it",
				name);
	return NULL;
}

struct ts_error *ts_s3_create(const char *location, int64_t timeout, struct ts_s3 **ret)
{
	ts_cleanup_free struct ts_s3 *s3 = calloc(1, sizeof(*s3));
	if (!s3)
		return &ts_enomem;
	struct ts_error *err;
	if ((err = ts_s3_address_parse(location, variable("AWS_ENDPOINT_URL"),
				       variable("AWS_REGION"), &s3->address)) ||
	    (err = read_credential("AWS_ACCESS_KEY_ID", true, &s3->access_key)) ||
	    (err = read_credential("AWS_SECRET_ACCESS_KEY", true, &s3->secret_key)) ||
	    (err = read_credential("AWS_SESSION_TOKEN", false, &s3->session_token)))
		return err;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return ts_error_format(TS_ERROR_INTERNAL, "cannot initialize libcurl");
	s3->timeout = timeout < MAX_TIMEOUT ? timeout : MAX_TIMEOUT;
	pthread_mutex_init(&s3->lock, NULL);
	*ret = ts_steal(s3);
	return NULL;
}

void ts_s3_stop(struct ts_s3 *s3)
{
	s3->stopped = true;
}

void ts_s3_destroy(struct ts_s3 *s3)
{
	if (!s3)
		return;
	while (s3->idle_count)
		curl_easy_cleanup(s3->idle[--s3->idle_count]);
	curl_global_cleanup();
	free(s3);
}

struct ts_s3_state ts_s3_state(const struct ts_s3 *s3)
{
	return (struct ts_s3_state){ !s3->down,	   s3->refused,	   s3->requests,
				     s3->failures, s3->bytes_sent, s3->bytes_received };
}

const struct ts_s3_address *ts_s3_address(const struct ts_s3 *s3)
{
	return &s3->address;
}

static CURL *take_handle(struct ts_s3 *s3)
{
	TS_HOLD(&s3->lock);
	return s3->idle_count ? s3->idle[--s3->idle_count] : curl_easy_init();
}

static void give_back_handle(struct ts_s3 *s3, CURL *curl)
{
	curl_easy_reset(curl);
	TS_HOLD(&s3->lock);
	if (s3->idle_count < MAX_IDLE_HANDLES)
		s3->idle[s3->idle_count++] = curl;
	else
		curl_easy_cleanup(curl);
}

static size_t send_body(char *bytes, size_t size, size_t count, void *context)
{
	struct exchange *exchange = context;
	const struct ts_s3_request *request = exchange->request;
	uint64_t left = exchange->body_size - exchange->sent;
	size = size * count < left ? size * count : left;
	if (request->size)
		exchange->own_error = ts_read_at(request->fd, bytes, size,
						 request->offset + exchange->sent, "a file", &size);
	else if (size)
		memcpy(bytes, request->text.data + exchange->sent, size);
	exchange->sent += size;
	return exchange->own_error ? CURL_READFUNC_ABORT : size;
}

/* libcurl starts over by itself when a connection that it had kept open turns out closed. */
static int rewind_body(void *context, curl_off_t offset, __attribute__((unused)) int origin)
{
	((struct exchange *)context)->sent = offset;
	return CURL_SEEKFUNC_OK;
}

static long status_of(CURL *curl)
{
	long status = 0;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
	struct exchange *exchange = context;
	const struct ts_s3_request *request = exchange->request;
	long status = status_of(exchange->curl);
	size *= count;
	/* A store that ignores the range sends again what the sink has had. */
	uint64_t position = (status == 206 ? exchange->resumed_at : 0) + exchange->received;
	exchange->received += size;
	if (!request->sink || status / 100 != 2) {
		ts_buffer_append(&exchange->reply, bytes, size);
		return exchange->reply.size > MAX_REPLY_SIZE ? 0 : size;
	}
	if (position + size > exchange->delivered) {
		size_t known = exchange->delivered - position;
		exchange->own_error = request->sink(request->context, bytes + known, size - known);
		exchange->delivered = position + size;
	}
	return exchange->own_error ? 0 : size;
}

static bool is_called_off(const struct exchange *exchange)
{
	return exchange->s3->stopped ||
	       (exchange->request->patience == TS_S3_UNLESS_DOWN && exchange->s3->down);
}

static int should_abort(void *context, __attribute__((unused)) curl_off_t download_total,
			curl_off_t downloaded, __attribute__((unused)) curl_off_t upload_total,
			curl_off_t uploaded)
{
	struct exchange *exchange = context;
	if ((uint64_t)(downloaded + uploaded) != exchange->moved) {
		exchange->moved = downloaded + uploaded;
		exchange->moved_at = ts_now();
	}
	return is_called_off(exchange) || ts_now() - exchange->moved_at > exchange->stall;
}

static void set_options(struct exchange *exchange)
{
	const struct ts_s3 *s3 = exchange->s3;
	const char *method = exchange->request->method;
	CURL *curl = exchange->curl;
	char text[sizeof(s3->address.region) + 16];
	snprintf(text, sizeof(text), "aws:amz:%s:s3", s3->address.region);
	curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, text);
	curl_easy_setopt(curl, CURLOPT_USERNAME, s3->access_key);
	curl_easy_setopt(curl, CURLOPT_PASSWORD, s3->secret_key);
	curl_easy_setopt(curl, CURLOPT_URL, exchange->url.data);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exchange->headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "tracesymd/" PACKAGE_VERSION);
	curl_easy_setopt(curl, TS_CURL_PROTOCOLS, TS_CURL_HTTP_ONLY);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_SIZE);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abort);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
	snprintf(text, sizeof(text), "%" PRIu64 "-", exchange->resumed_at);
	if (exchange->resumed_at)
		curl_easy_setopt(curl, CURLOPT_RANGE, text);
	if (*method != 'P')
		return;
	curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
	curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)exchange->body_size);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, send_body);
	curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
	curl_easy_setopt(curl, CURLOPT_SEEKDATA, exchange);
	/* Suppressing the Expect header would break the signature, but it need not be waited for.
	 */
	curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 1L);
}

static bool is_one_of(const char *code, const char *const *codes)
{
	while (*codes && strcmp(code, *codes) != 0)
		codes++;
	return *codes;
}

/* Only the code is passed on: the store's own message may quote the credentials. */
static enum verdict judge_error(long status, const json_t *error, struct ts_error **ret)
{
	static const char *const absent[] = { "NoSuchKey", "NoSuchUpload", NULL };
	static const char *const passing[] = { "BadDigest",
					       "IncompleteBody",
					       "OperationAborted",
					       "RequestTimeout",
					       "SlowDown",
					       "XAmzContentSHA256Mismatch",
					       NULL };
	const char *code = ts_json_member(error, "Code");
	if (!code)
		code = "and no code";
	if (is_one_of(code, absent)) {
		*ret = ts_error_format(TS_ERROR_NOT_FOUND, "the object store says %s", code);
		return SERVED;
	}
	bool may_pass = status >= 500 || status / 100 == 2 || status == 408 || status == 429 ||
			is_one_of(code, passing);
	*ret = ts_error_format(TS_ERROR_UNAVAILABLE, "the object store replies %ld %.40s; %s",
			       status, code,
			       may_pass ? "try again"
					: "check the daemon's --object-store, its AWS_ variables, "
					  "its permissions and its clock");
	return may_pass ? MAY_PASS : REFUSED;
}

static enum verdict judge(struct exchange *exchange, CURLcode outcome, struct ts_error **ret)
{
	struct ts_s3_request *request = exchange->request;
	if (outcome != CURLE_OK) {
		*ret = ts_error_format(
			TS_ERROR_UNAVAILABLE, "the object store is unreachable (%s); try again",
			outcome == CURLE_ABORTED_BY_CALLBACK ? "it does not answer"
							     : curl_easy_strerror(outcome));
		return outcome == CURLE_PEER_FAILED_VERIFICATION ? REFUSED : MAY_PASS;
	}
	long status = status_of(exchange->curl);
	ts_cleanup_json json_t *document =
		exchange->reply.size ? ts_xml_parse(ts_buffer_view(&exchange->reply)) : NULL;
	/* A store that has sent 200 and fails afterwards can only say so in the body. */
	const json_t *error = json_object_get(document, "Error");
	if (error || status / 100 != 2)
		return judge_error(status, error, ret);
	if (request->expected &&
	    !(request->document = json_incref(json_object_get(document, request->expected)))) {
		*ret = ts_s3_nonsense(request->expected);
		return MAY_PASS;
	}
	struct curl_header *etag;
	if (curl_easy_header(exchange->curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
		snprintf(request->etag, sizeof(request->etag), "%s", etag->value);
	return SERVED;
}

static enum verdict attempt(struct exchange *exchange, struct ts_error **ret)
{
	struct ts_s3 *s3 = exchange->s3;
	if (!(exchange->curl = take_handle(s3))) {
		exchange->own_error = &ts_enomem;
		return REFUSED;
	}
	exchange->sent = exchange->received = exchange->moved = exchange->reply.size = 0;
	exchange->resumed_at = exchange->delivered;
	exchange->moved_at = ts_now();
	set_options(exchange);
	enum verdict verdict = judge(exchange, curl_easy_perform(exchange->curl), ret);
	give_back_handle(s3, exchange->curl);
	s3->requests++;
	s3->failures += verdict != SERVED && !exchange->own_error;
	s3->bytes_sent += exchange->sent;
	s3->bytes_received += exchange->received;
	return verdict;
}

static bool add_header(struct exchange *exchange, const char *name, const char *value)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer line = { 0 };
	ts_buffer_format(&line, "%s: %s", name, value);
	struct curl_slist *headers =
		ts_buffer_c_string(&line) ? curl_slist_append(exchange->headers, line.data) : NULL;
	if (headers)
		exchange->headers = headers;
	return headers;
}

static struct ts_error *prepare(struct exchange *exchange)
{
	const struct ts_s3_request *request = exchange->request;
	struct ts_digest digest = ts_digest_of(request->text);
	struct ts_error *err = request->size ? ts_s3_digest_range(request->fd, request->offset,
								  request->size, &digest)
					     : ts_buffer_check(&request->query);
	if (err)
		return err;
	exchange->body_size = request->size ? request->size : request->text.size;
	ts_s3_address_url(&exchange->s3->address, request->name, &exchange->url);
	ts_buffer_text(&exchange->url, ts_buffer_view(&request->query));
	/* libcurl signs the hash of the body only if it is handed the header. */
	const char *token = exchange->s3->session_token;
	bool ready = ts_buffer_c_string(&exchange->url) &&
		     add_header(exchange, "x-amz-content-sha256", ts_digest_hex(&digest)) &&
		     (!token || add_header(exchange, "x-amz-security-token", token));
	return ready ? NULL : &ts_enomem;
}

static void exchange_deinit(struct exchange *exchange)
{
	ts_buffer_deinit(&exchange->url);
	ts_buffer_deinit(&exchange->reply);
	curl_slist_free_all(exchange->headers);
}

/* At random up to a limit that doubles, so that replicas do not come back in step. */
static void back_off(int failures)
{
	int64_t limit = FIRST_BACKOFF << (failures - 1);
	struct timespec pause =
		ts_timespec((int64_t)(ts_entropy() % (limit < MAX_BACKOFF ? limit : MAX_BACKOFF)));
	nanosleep(&pause, NULL);
}

/* One request that lacks a permission does not mean that the others are in vain. */
static void note_verdict(const struct exchange *exchange, enum verdict verdict,
			 const struct ts_error *err)
{
	struct ts_s3 *s3 = exchange->s3;
	if (verdict == REFUSED && exchange->request->patience != TS_S3_PROBE)
		return;
	bool down = verdict != SERVED;
	s3->refused = verdict == REFUSED;
	if (atomic_exchange(&s3->down, down) != down)
		ts_log("%s", down ? err->message : "the object store answers again");
}

/* How long an attempt may move no byte. A request ends once two such spans have passed. */
static int64_t stall_of(const struct ts_s3 *s3, const struct ts_s3_request *request, bool hasty)
{
	if (*request->method != 'G')
		return 3 * s3->timeout;
	return hasty ? s3->timeout / 10 * 3 : s3->timeout;
}

struct ts_error *ts_s3_perform(struct ts_s3 *s3, struct ts_s3_request *request)
{
	ts_cleanup(exchange_deinit) struct exchange exchange = { .s3 = s3, .request = request };
	struct ts_error *err = prepare(&exchange);
	if (err)
		return err;
	bool hasty = request->patience == TS_S3_PROBE || s3->down;
	exchange.stall = stall_of(s3, request, hasty);
	int64_t advanced_at = ts_now();
	for (int failures = 1; !is_called_off(&exchange); failures++) {
		enum verdict verdict = attempt(&exchange, &err);
		if (exchange.own_error) {
			ts_error_destroy(err);
			return exchange.own_error;
		}
		if (exchange.delivered > exchange.resumed_at)
			failures = 1;
		if (exchange.delivered > exchange.resumed_at || exchange.sent)
			advanced_at = exchange.moved_at;
		if (verdict != MAY_PASS ||
		    failures == (hasty ? MAX_HASTY_ATTEMPTS : MAX_ATTEMPTS) ||
		    ts_now() - advanced_at > 2 * exchange.stall ||
		    (s3->down && ts_now() - advanced_at > exchange.stall)) {
			if (verdict == SERVED || !is_called_off(&exchange))
				note_verdict(&exchange, verdict, err);
			return err;
		}
		ts_error_destroy(ts_steal(err));
		back_off(failures);
	}
	return ts_error_format(TS_ERROR_UNAVAILABLE, "%s; try again",
			       s3->stopped ? "the daemon is stopping" : "the object store is down");
}

void ts_s3_request_deinit(struct ts_s3_request *request)
{
	ts_buffer_deinit(&request->query);
	json_decref(request->document);
}
