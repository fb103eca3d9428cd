#include "daemon/s3/signature.h"

#include <nettle/hmac.h>
#include <stdio.h>

#include "common/digest.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

static void hmac(const void *key, size_t key_size, struct ts_text text,
		 uint8_t ret[SHA256_DIGEST_SIZE])
{
	struct hmac_sha256_ctx context;
	hmac_sha256_set_key(&context, key_size, key);
	hmac_sha256_update(&context, text.size, (const uint8_t *)text.data);
	TS_NETTLE_DIGEST(hmac_sha256_digest, &context, SHA256_DIGEST_SIZE, ret);
}

/* Each result is the key of the next step. */
static void compute_signature(const char *secret, const char *day, const char *region,
			      const char *text, char ret[2 * SHA256_DIGEST_SIZE + 1])
{
	char first_key[sizeof("AWS4") + TS_S3_KEY_SIZE];
	snprintf(first_key, sizeof(first_key), "AWS4%s", secret);
	uint8_t key[SHA256_DIGEST_SIZE];
	hmac(first_key, strlen(first_key), ts_text_of(day), key);
	const char *const steps[] = { region, "s3", "aws4_request", text };
	for (size_t i = 0; i < TS_ARRAY_SIZE(steps); i++)
		hmac(key, sizeof(key), ts_text_of(steps[i]), key);
	ts_format_hex_bytes(key, sizeof(key), ret);
}

/* Without the scheme's own port, which a proxy on the way might drop. */
static struct ts_text host_of(const char *url, const char **path_ret)
{
	const char *start = strstr(url, "://") + 3;
	struct ts_text host = { start, strcspn(start, "/") };
	*path_ret = start + host.size;
	ts_text_cut_suffix(&host, ts_text_of(strncmp(url, "https", 5) == 0 ? ":443" : ":80"));
	return host;
}

void ts_s3_sign(const struct ts_s3_signed *request, const struct ts_s3_credentials *credentials,
		struct ts_buffer *headers)
{
	struct tm fields;
	char day[sizeof("20130524")], date[sizeof("20130524T000000Z")];
	strftime(day, sizeof(day), "%Y%m%d", gmtime_r(&request->time, &fields));
	strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", &fields);
	const char *path;
	struct ts_text host = host_of(request->url, &path);
	size_t path_size = strcspn(path, "?"), start = headers->size;

	/* In the order of their names, they are sent just as they are signed. */
	ts_buffer_format(headers, "host:%.*s\nx-amz-content-sha256:%s\nx-amz-date:%s\n",
			 TS_TEXT_ARGS(host), request->body_hash, date);
	const char *names = "host;x-amz-content-sha256;x-amz-date";
	if (*credentials->session_token) {
		ts_buffer_format(headers, "x-amz-security-token:%s\n", credentials->session_token);
		names = "host;x-amz-content-sha256;x-amz-date;x-amz-security-token";
	}
	struct ts_text lines = ts_text_skip(ts_buffer_view(headers), start);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer canonical = { 0 };
	ts_buffer_format(&canonical, "%s\n%.*s\n%s\n%.*s\n%s\n%s", request->method, (int)path_size,
			 path, path + path_size + (path[path_size] == '?'), TS_TEXT_ARGS(lines),
			 names, request->body_hash);
	headers->failed |= canonical.failed;

	struct ts_digest digest = ts_digest_of(ts_buffer_view(&canonical));
	char scope[128], text[256], signature[2 * SHA256_DIGEST_SIZE + 1];
	snprintf(scope, sizeof(scope), "%s/%s/s3/aws4_request", day, request->region);
	snprintf(text, sizeof(text), ALGORITHM "\n%s\n%s\n%s", date, scope, ts_digest_hex(&digest));
	compute_signature(credentials->secret_key, day, request->region, text, signature);
	ts_buffer_format(headers,
			 "authorization:" ALGORITHM
			 " Credential=%s/%s, SignedHeaders=%s, Signature=%s\n",
			 credentials->access_key, scope, names, signature);
}
