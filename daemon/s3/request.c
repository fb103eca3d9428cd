#include "daemon/s3/request.h"

#include <inttypes.h>
#include <nettle/base64.h>
#include <nettle/md5.h>
#include <stdio.h>
#include <strings.h>

#include "common/clock.h"
#include "common/curl_protocols.h"
#include "common/file.h"
#include "common/log.h"
#include "common/random.h"
#include "common/scan.h"
#include "daemon/s3/signature.h"
#include "daemon/s3/xml.h"

enum {
	MAX_REPLY_SIZE = 16 << 20,
	MAX_ATTEMPTS = 8,
	MAX_HASTY_ATTEMPTS = 2,
	TRANSFER_BUFFER_SIZE = 512 << 10,
	READ_SIZE = 256 << 10
};

#define FIRST_BACKOFF (50 * TS_MILLISECOND)
#define MAX_BACKOFF TS_SECOND

/* A request, over all its attempts. */
struct s3_exchange {
	struct ts_s3 *s3;
	struct ts_s3_request *request;
	struct ts_buffer url;
	struct ts_digest body_digest;
	char body_md5[BASE64_ENCODE_RAW_LENGTH(MD5_DIGEST_SIZE) + 1];
	uint64_t body_size, delivered;
	int64_t stall;
	struct ts_error *own_error; /* Of the file or the sink, and no fault of the store. */

	CURL *curl;
	struct ts_s3_credentials credentials;
	struct curl_slist *headers;
	uint64_t sent, received, moved, resumed_at;
	int64_t moved_at;
	struct ts_buffer reply;
};

enum verdict {
	SERVED,
	MAY_PASS,
	REFUSED
};

struct ts_error *ts_s3_nonsense(const char *what)
{
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "the object store's reply lacks a usable %s; check that "
			       "AWS_ENDPOINT_URL is an S3 service",
			       what);
}

static enum ts_s3_activity activity_of(const struct ts_s3_request *request)
{
	if (*request->method == 'G')
		return request->name ? TS_S3_GET : TS_S3_LIST;
	return *request->method == 'P' ? TS_S3_PUT : TS_S3_DELETE;
}

static const char *permission_of(const struct ts_s3_request *request)
{
	static const char *const names[] = { [TS_S3_GET] = "s3:GetObject",
					     [TS_S3_LIST] = "s3:ListBucket",
					     [TS_S3_PUT] = "s3:PutObject",
					     [TS_S3_DELETE] = "s3:DeleteObject" };
	return request->own_permission ? request->own_permission : names[activity_of(request)];
}

static size_t send_body(char *bytes, size_t size, size_t count, void *context)
{
	struct s3_exchange *exchange = context;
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
	((struct s3_exchange *)context)->sent = offset;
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
	struct s3_exchange *exchange = context;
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

static size_t receive_header(char *bytes, size_t size, size_t count, void *context)
{
	struct ts_s3_request *request = context;
	struct ts_text line = { bytes, size * count };
	if (ts_text_is_word(ts_scan_field(&line, ':'), "ETag"))
		snprintf(request->etag, sizeof(request->etag), "%.*s",
			 TS_TEXT_ARGS(ts_text_trim(line)));
	return size * count;
}

static bool is_called_off(const struct s3_exchange *exchange)
{
	return exchange->s3->stopped ||
	       (exchange->request->retries == TS_S3_UNLESS_DOWN && exchange->s3->down);
}

static int should_abort(void *context, __attribute__((unused)) curl_off_t download_total,
			curl_off_t downloaded, __attribute__((unused)) curl_off_t upload_total,
			curl_off_t uploaded)
{
	struct s3_exchange *exchange = context;
	if ((uint64_t)(downloaded + uploaded) != exchange->moved) {
		exchange->moved = downloaded + uploaded;
		exchange->moved_at = ts_now();
	}
	return is_called_off(exchange) || ts_now() - exchange->moved_at > exchange->stall;
}

static void set_options(struct s3_exchange *exchange)
{
	const char *method = exchange->request->method;
	CURL *curl = exchange->curl;
	curl_easy_setopt(curl, CURLOPT_URL, exchange->url.data);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exchange->headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "tracesymd/" PACKAGE_VERSION);
	curl_easy_setopt(curl, TS_CURL_PROTOCOLS, TS_CURL_HTTP_ONLY);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_SIZE);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange->request);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abort);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
	char range[24];
	snprintf(range, sizeof(range), "%" PRIu64 "-", exchange->resumed_at);
	if (exchange->resumed_at)
		curl_easy_setopt(curl, CURLOPT_RANGE, range);
	if (*method != 'P')
		return;
	curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
	curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)exchange->body_size);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, send_body);
	curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
	curl_easy_setopt(curl, CURLOPT_SEEKDATA, exchange);
}

/* Only the code is passed on: the store's own message may quote the credentials. */
static enum verdict classify_error(const struct ts_s3_request *request, long status,
				   const json_t *error, struct ts_error **ret)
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
	if (ts_text_any(ts_text_of(code), ts_text_equal, absent)) {
		*ret = ts_error_format(TS_ERROR_NOT_FOUND, "the object store says %s", code);
		return SERVED;
	}
	if (status == 403 && strcmp(code, "AccessDenied") == 0) {
		*ret = ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the object store replies 403 AccessDenied; give the "
				       "daemon's credentials the permission %s",
				       permission_of(request));
		return REFUSED;
	}
	bool may_pass = status >= 500 || status / 100 == 2 || status == 408 || status == 429 ||
			ts_text_any(ts_text_of(code), ts_text_equal, passing);
	*ret = ts_error_format(TS_ERROR_UNAVAILABLE, "the object store replies %ld %.40s; %s",
			       status, code,
			       may_pass ? "try again"
					: "check the daemon's --object-store, its AWS_ variables, "
					  "its credentials and its clock");
	return may_pass ? MAY_PASS : REFUSED;
}

static enum verdict classify(struct s3_exchange *exchange, CURLcode outcome, struct ts_error **ret)
{
	struct ts_s3_request *request = exchange->request;
	if (outcome != CURLE_OK) {
		*ret = ts_error_format(
			TS_ERROR_UNAVAILABLE, "the object store is unreachable (%s); try again",
			outcome == CURLE_ABORTED_BY_CALLBACK ? "it does not answer"
							     : curl_easy_strerror(outcome));
		return outcome == CURLE_PEER_FAILED_VERIFICATION ||
				       outcome == CURLE_SSL_CACERT_BADFILE
			       ? REFUSED
			       : MAY_PASS;
	}
	long status = status_of(exchange->curl);
	ts_cleanup_json json_t *document =
		exchange->reply.size ? ts_xml_parse(ts_buffer_view(&exchange->reply)) : NULL;
	/* A store that has sent 200 and fails afterwards can only say so in the body. */
	const json_t *error = json_object_get(document, "Error");
	if (error || status / 100 != 2)
		return classify_error(request, status, error, ret);
	if (request->expected &&
	    !(request->document = json_incref(json_object_get(document, request->expected)))) {
		*ret = ts_s3_nonsense(request->expected);
		return MAY_PASS;
	}
	return SERVED;
}

/* Each attempt is signed anew, since the time and the credentials change. */
static bool make_headers(struct s3_exchange *exchange)
{
	struct ts_s3_signed request = { .method = exchange->request->method,
					.url = exchange->url.data,
					.body_hash = ts_digest_hex(&exchange->body_digest),
					.region = exchange->s3->address.region,
					.time = time(NULL) };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer lines = { 0 };
	ts_s3_current_credentials(exchange->s3, &exchange->credentials);
	ts_s3_sign(&request, &exchange->credentials, &lines);
	/* Object Lock demands a checksum, and this is the one that every store knows. */
	if (strcmp(request.method, "PUT") == 0)
		ts_buffer_format(&lines, "content-md5:%s\n", exchange->body_md5);
	ts_buffer_string(&lines, "Expect:"); /* Send a body at once. */
	curl_slist_free_all(ts_steal(exchange->headers));
	for (char *rest = ts_buffer_c_string(&lines); rest;) {
		struct curl_slist *longer =
			curl_slist_append(exchange->headers, strsep(&rest, "\n"));
		if (!longer)
			return false;
		exchange->headers = longer;
	}
	return !lines.failed;
}

static enum verdict attempt(struct s3_exchange *exchange, struct ts_error **ret)
{
	struct ts_s3 *s3 = exchange->s3;
	if (!make_headers(exchange) || !(exchange->curl = ts_s3_take_handle(s3))) {
		exchange->own_error = &ts_enomem;
		return REFUSED;
	}
	exchange->sent = exchange->received = exchange->moved = exchange->reply.size = 0;
	exchange->resumed_at = exchange->delivered;
	exchange->moved_at = ts_now();
	set_options(exchange);
	enum verdict verdict = classify(exchange, curl_easy_perform(exchange->curl), ret);
	ts_s3_give_back_handle(s3, exchange->curl);
	s3->requests++;
	s3->failures += verdict != SERVED && !exchange->own_error;
	s3->bytes_sent += exchange->sent;
	s3->bytes_received += exchange->received;
	return verdict;
}

static struct ts_error *hash_range(int fd, uint64_t offset, uint64_t size, struct md5_ctx *md5,
				   struct ts_digest *ret)
{
	ts_cleanup_free char *bytes = malloc(READ_SIZE);
	if (!bytes)
		return &ts_enomem;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	for (size_t count; size; size -= count, offset += count) {
		struct ts_error *err = ts_read_at(fd, bytes, size < READ_SIZE ? size : READ_SIZE,
						  offset, "a file", &count);
		if (err || !count)
			return err ? err : ts_error_format(TS_ERROR_DAMAGED, "a file is cut short");
		ts_hasher_update(&hasher, bytes, count);
		md5_update(md5, count, (const uint8_t *)bytes);
	}
	*ret = ts_hasher_finish(&hasher);
	return NULL;
}

static struct ts_error *prepare(struct s3_exchange *exchange)
{
	const struct ts_s3_request *request = exchange->request;
	struct md5_ctx md5;
	md5_init(&md5);
	exchange->body_digest = ts_digest_of(request->text);
	if (request->text.size)
		md5_update(&md5, request->text.size, (const uint8_t *)request->text.data);
	struct ts_error *err = request->size
				       ? hash_range(request->fd, request->offset, request->size,
						    &md5, &exchange->body_digest)
				       : ts_buffer_check(&request->query);
	if (err)
		return err;
	uint8_t checksum[MD5_DIGEST_SIZE];
	TS_NETTLE_DIGEST(md5_digest, &md5, sizeof(checksum), checksum);
	base64_encode_raw(exchange->body_md5, sizeof(checksum), checksum);
	exchange->body_size = request->size ? request->size : request->text.size;
	ts_s3_address_url(&exchange->s3->address, request->name, &exchange->url);
	ts_buffer_text(&exchange->url, ts_buffer_view(&request->query));
	return ts_buffer_c_string(&exchange->url) ? NULL : &ts_enomem;
}

static void exchange_deinit(struct s3_exchange *exchange)
{
	ts_buffer_deinit(&exchange->url);
	ts_buffer_deinit(&exchange->reply);
	curl_slist_free_all(exchange->headers);
}

/* At random up to a limit that doubles, so that daemons do not come back in step. */
static void back_off(int failures)
{
	int64_t limit = FIRST_BACKOFF << (failures - 1);
	struct timespec pause =
		ts_timespec((int64_t)(ts_entropy() % (limit < MAX_BACKOFF ? limit : MAX_BACKOFF)));
	nanosleep(&pause, NULL);
}

/* The refused ones may have expired, or have been read from a file that was half written. */
static bool has_new_credentials(const struct s3_exchange *exchange)
{
	struct ts_s3_credentials current;
	ts_s3_current_credentials(exchange->s3, &current);
	return memcmp(&current, &exchange->credentials, sizeof(current)) != 0;
}

static void note_verdict(const struct s3_exchange *exchange, enum verdict verdict,
			 const struct ts_error *err)
{
	struct ts_s3 *s3 = exchange->s3;
	const struct ts_s3_request *request = exchange->request;
	bool failed = verdict != SERVED;
	/* One request that lacks a permission does not mean that the others are in vain. */
	if (verdict != REFUSED || request->retries == TS_S3_PROBE) {
		s3->refused = verdict == REFUSED;
		if (atomic_exchange(&s3->down, failed) != failed)
			ts_log("%s", failed ? err->message : "the object store answers again");
	}
	if (!request->own_permission)
		ts_s3_note(s3, activity_of(request), failed ? err : NULL);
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
	ts_cleanup(exchange_deinit) struct s3_exchange exchange = { .s3 = s3, .request = request };
	struct ts_error *err = prepare(&exchange);
	if (err)
		return err;
	bool hasty = request->retries == TS_S3_PROBE || s3->down;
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
		bool may_pass = verdict == MAY_PASS ||
				(verdict == REFUSED && has_new_credentials(&exchange));
		if (!may_pass || failures == (hasty ? MAX_HASTY_ATTEMPTS : MAX_ATTEMPTS) ||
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
