#include "daemon/http/response.h"

#include "common/percent.h"

/* Together they stay under the 8 KiB of headers that proxies commonly allow. */
enum {
	MAX_WARNING_HEADERS = 20,
	MAX_WARNING_HEADER_BYTES = 6 << 10
};

static const char *const media_types[] = {
	[TS_MEDIA_JSON] = "application/json",
	[TS_MEDIA_TEXT] = "text/plain; charset=utf-8",
	[TS_MEDIA_FOREIGN_JSON] = "application/json",
	[TS_MEDIA_BYTES] = "application/octet-stream",
	[TS_MEDIA_TAR] = "application/x-tar",
	[TS_MEDIA_YAML] = "application/yaml",
	[TS_MEDIA_CSV] = "text/csv; charset=utf-8",
	[TS_MEDIA_HTML] = "text/html; charset=utf-8",
	[TS_MEDIA_CSS] = "text/css; charset=utf-8",
	[TS_MEDIA_JAVASCRIPT] = "text/javascript; charset=utf-8",
	[TS_MEDIA_SVG] = "image/svg+xml",
	[TS_MEDIA_METRICS] = "text/plain; version=0.0.4; charset=utf-8",
};

unsigned ts_reply_status(const struct ts_reply *reply)
{
	static const unsigned statuses[] = {
		[TS_OUTCOME_DONE] = MHD_HTTP_OK,
		[TS_OUTCOME_ACCEPTED] = MHD_HTTP_ACCEPTED,
		[TS_OUTCOME_EMPTY] = MHD_HTTP_NO_CONTENT,
	};
	return statuses[reply->head.outcome];
}

static void add_common_headers(struct MHD_Response *response, const char *media_type)
{
	MHD_add_response_header(response, MHD_HTTP_HEADER_SERVER, "tracesymd/" PACKAGE_VERSION);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (media_type)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, media_type);
}

/* Nothing inline and nothing from elsewhere, and no string ever becomes markup or code. */
static void add_page_headers(struct MHD_Response *response)
{
	MHD_add_response_header(
		response, "Content-Security-Policy",
		"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
		"connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
		"frame-ancestors 'none'; require-trusted-types-for 'script'; "
		"trusted-types download-worker");
	MHD_add_response_header(response, "Referrer-Policy", "same-origin");
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
}

void ts_response_add_header(struct MHD_Response *response, const char *name,
			    struct ts_buffer *value)
{
	if (value->size && ts_buffer_c_string(value))
		MHD_add_response_header(response, name, value->data);
	value->size = 0;
}

/* How many of the warnings get a header each. */
static size_t count_shown(const struct ts_warnings *warnings)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer all = { 0 };
	size_t count = ts_warnings_count(warnings);
	if (count > MAX_WARNING_HEADERS)
		count = MAX_WARNING_HEADERS - 1;
	for (size_t i = 0; i < count; i++) {
		ts_percent_encode(&all, ts_warnings_get(warnings, i), TS_SAFE_IN_HEADER);
		if (all.size > MAX_WARNING_HEADER_BYTES)
			return i;
	}
	return count;
}

static void add_warnings(struct MHD_Response *response, const struct ts_warnings *warnings)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer value = { 0 };
	size_t count = ts_warnings_count(warnings), shown = count_shown(warnings);
	size_t headers = shown + (shown < count);
	for (size_t added = 0; added < headers; added++) {
		/* Before 0.9.74, libmicrohttpd sends the header first that was added last. */
		size_t i = MHD_VERSION < 0x00097400 ? headers - 1 - added : added;
		if (i < shown)
			ts_percent_encode(&value, ts_warnings_get(warnings, i), TS_SAFE_IN_HEADER);
		else
			ts_buffer_format(&value, "%zu more warnings; format=json lists them",
					 count - shown);
		ts_response_add_header(response, "Tracesym-Warning", &value);
	}
}

static void add_misses(struct MHD_Response *response, const struct ts_reply *reply)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer value = { 0 };
	ts_buffer_decimal(&value, ts_reply_unresolved(reply));
	ts_response_add_header(response, "Tracesym-Unresolved", &value);
	for (size_t reason = TS_REASON_NONE + 1; reason < TS_REASON_COUNT; reason++) {
		if (!reply->head.misses[reason])
			continue;
		ts_buffer_format(&value, "%s%s=", value.size ? ", " : "", ts_reason_name(reason));
		ts_buffer_decimal(&value, reply->head.misses[reason]);
	}
	ts_response_add_header(response, "Tracesym-Reasons", &value);
}

struct MHD_Response *ts_response_describe(struct MHD_Response *response,
					  const struct ts_reply *reply)
{
	const struct ts_reply_head *head = &reply->head;
	if (!response)
		return NULL;
	add_common_headers(
		response, head->outcome == TS_OUTCOME_EMPTY ? NULL : media_types[head->media_type]);
	if (head->media_type != TS_MEDIA_JSON)
		add_warnings(response, &reply->warnings);
	if (head->is_page)
		add_page_headers(response);
	if (head->counts_misses)
		add_misses(response, reply);
	if (head->verdict)
		MHD_add_response_header(response, "Tracesym-Verdict",
					head->verdict == TS_VERDICT_PASSED ? "passed" : "failed");
	return response;
}

static struct MHD_Response *take_buffer(struct ts_buffer *buffer)
{
	if (buffer->failed)
		return NULL;
	struct MHD_Response *response =
		MHD_create_response_from_buffer(buffer->size, buffer->data, MHD_RESPMEM_MUST_FREE);
	if (response)
		*buffer = (struct ts_buffer){ 0 };
	return response;
}

struct MHD_Response *ts_response_of_reply(struct ts_reply *reply)
{
	return ts_response_describe(take_buffer(&reply->out.buffer), reply);
}

struct MHD_Response *ts_response_of_error(const struct ts_error *err, const char *request_id,
					  const char *digest, const char *allowed_methods)
{
	unsigned status = ts_error_code_status(err->code);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	struct ts_json json = { &body, false };
	ts_json_begin_object(&json, NULL);
	ts_json_string(&json, "type", "about:blank");
	ts_json_string(&json, "title", MHD_get_reason_phrase_for(status));
	ts_json_number(&json, "status", status);
	ts_json_string(&json, "code", ts_error_code_name(err->code));
	ts_json_string(&json, "detail", err->message);
	ts_json_string(&json, "request_id", request_id);
	if (err->line)
		ts_json_number(&json, "line", err->line);
	if (err->offset >= 0)
		ts_json_number(&json, "offset", err->offset);
	if (digest && *digest)
		ts_json_string(&json, "digest", digest);
	ts_json_end_object(&json);
	ts_buffer_char(&body, '\n');

	struct MHD_Response *response = take_buffer(&body);
	if (!response)
		return NULL;
	add_common_headers(response, "application/problem+json");
	if (status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
					"Bearer realm=\"tracesym\"");
	if (status == MHD_HTTP_SERVICE_UNAVAILABLE || status == MHD_HTTP_TOO_MANY_REQUESTS)
		MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
	if (allowed_methods && *allowed_methods)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, allowed_methods);
	return response;
}
