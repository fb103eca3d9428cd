#include "client/http/exchange.h"

#include <inttypes.h>

#include "client/console.h"
#include "client/http/session.h"
#include "common/clock.h"

enum {
	MAX_HEAD_BYTES = 1 << 20,
	MAX_KEPT_BODY_BYTES = 64 << 20,
};

void ts_response_deinit(struct ts_response *response)
{
	ts_buffer_deinit(&response->headers);
	ts_buffer_deinit(&response->body);
	response->status = 0;
	response->broke_off = false;
}

static _Atomic int64_t uploaded_at;

void ts_note_upload(void)
{
	ts_advance_time(&uploaded_at, ts_now());
}

void ts_append_headers(const struct ts_http_request *request, struct ts_buffer *out)
{
	ts_buffer_string(out, "User-Agent: tracesymc/" PACKAGE_VERSION "\r\n");
	if (ts_session_header())
		ts_buffer_format(out, "%s\r\n", ts_session_header());
	int64_t time = uploaded_at;
	if (time)
		ts_buffer_format(out, "Cache-Control: max-age=%" PRId64 "\r\n",
				 (ts_now() - time) / TS_SECOND);
	if (ts_request_has_body(request))
		ts_buffer_format(out, "Content-Type: %s\r\n",
				 request->content_type ? request->content_type
						       : "application/octet-stream");
}

uint64_t ts_request_body_size(const struct ts_http_request *request)
{
	uint64_t size = 0;
	for (size_t i = 0; i < request->part_count; i++)
		size += ts_body_part_size(&request->parts[i]);
	return size;
}

bool ts_next_header(struct ts_text *headers, const char *name, struct ts_text *ret)
{
	size_t name_size = strlen(name);
	for (const char *end;
	     headers->size && (end = memchr(headers->data, '\n', headers->size));) {
		struct ts_text line = { headers->data, end - headers->data };
		*headers = ts_text_skip(*headers, line.size + 1);
		if (line.size > name_size && line.data[name_size] == ':' &&
		    strncasecmp(line.data, name, name_size) == 0) {
			*ret = ts_text_trim(ts_text_skip(line, name_size + 1));
			return true;
		}
	}
	return false;
}

struct ts_text ts_response_header(const struct ts_response *response, const char *name)
{
	struct ts_text headers = ts_buffer_view(&response->headers), value = { 0 };
	ts_next_header(&headers, name, &value);
	return value;
}

static bool parse_status(struct ts_text head, uint64_t *ret)
{
	return ts_text_starts_with(ts_text_next_word(&head), TS_TEXT("HTTP/")) &&
	       ts_parse_decimal(ts_text_next_word(&head), ret) && *ret >= 100 && *ret < 600;
}

struct ts_error *ts_response_add_line(struct ts_response *response, struct ts_text line)
{
	uint64_t status;
	ts_buffer_text(&response->headers, line);
	if (response->headers.failed)
		return &ts_enomem;
	if (response->headers.size > MAX_HEAD_BYTES ||
	    !parse_status(ts_buffer_view(&response->headers), &status))
		return ts_error_format(TS_ERROR_INTERNAL,
				       "the server does not answer in HTTP; check its address");
	if (ts_text_trim(line).size)
		return NULL;
	if (status < 200)
		response->headers.size = 0;
	else
		response->status = (int)status;
	return NULL;
}

struct ts_error *ts_response_add_body(struct ts_response *response,
				      const struct ts_http_request *request, struct ts_text bytes)
{
	if (request->output && response->status == 200) {
		struct ts_error *err = request->resumption
					       ? ts_resumption_pass(request->resumption, &bytes)
					       : NULL;
		if (err || !bytes.size)
			return err;
		ts_progress_end();
		return ts_output_add_reply(request->output, bytes);
	}
	if (response->body.size + bytes.size > MAX_KEPT_BODY_BYTES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the server's reply is over %d MiB; check its address",
				       MAX_KEPT_BODY_BYTES >> 20);
	ts_buffer_text(&response->body, bytes);
	return ts_buffer_check(&response->body);
}
