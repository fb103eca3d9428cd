#include "daemon/job/json_body.h"

static struct ts_error *charge(void *context, uint64_t bytes)
{
	struct ts_request *request = context;
	return ts_request_hold_memory(request, request->text.size + bytes);
}

/* Take the stretches out of @p text. What is left lies in @p copy, if there were any. */
static struct ts_error *leave_out(struct ts_text *text, const struct ts_text_vector *skipped,
				  struct ts_buffer *copy)
{
	size_t size = text->size, copied = 0;
	ts_vector_for_each (stretch, skipped)
		size -= stretch->size;
	if (size > TS_MAX_JSON_SIZE)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the JSON body is longer than %d MiB; split the request",
				       TS_MAX_JSON_SIZE >> 20);
	if (!skipped->size)
		return NULL;
	ts_vector_for_each (stretch, skipped) {
		size_t start = stretch->data - text->data;
		ts_buffer_append(copy, text->data + copied, start - copied);
		copied = start + stretch->size;
	}
	ts_buffer_text(copy, ts_text_skip(*text, copied));
	*text = ts_buffer_view(copy);
	return ts_buffer_check(copy);
}

struct ts_error *ts_parse_json_body(struct ts_request *request,
				    const struct ts_text_vector *skipped, json_t **ret)
{
	static const struct ts_text_vector nothing;
	if (!skipped)
		skipped = &nothing;
	struct ts_text body = ts_buffer_view(&request->text), rest = body;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer copy = { 0 };
	ts_cleanup_json json_t *root = NULL;
	json_error_t fault;
	struct ts_error *err;
	if ((err = leave_out(&rest, skipped, &copy)) ||
	    (err = ts_json_parse(rest, &(struct ts_json_meter){ charge, request }, &fault, &root)))
		return err;
	if (json_is_object(root)) {
		*ret = ts_steal(root);
		return NULL;
	}
	if (root)
		return ts_error_at_offset(TS_ERROR_BAD_JSON, 0, "the body must be a JSON object");
	size_t offset = fault.position;
	ts_vector_for_each (stretch, skipped)
		offset += (size_t)(stretch->data - body.data) < offset ? stretch->size : 0;
	return ts_error_in_text(TS_ERROR_BAD_JSON, body, offset,
				"the body is not valid JSON (%s); see /openapi.json", fault.text);
}
