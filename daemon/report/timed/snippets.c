#include "daemon/report/timed/snippets.h"

struct ts_error *ts_snippets_init(struct ts_snippets *snippets,
				  const struct ts_timed_source *source, size_t count,
				  ts_snippet_renderer *render)
{
	*snippets = (struct ts_snippets){ .starts = calloc(count + 1, sizeof(*snippets->starts)) };
	if (!snippets->starts)
		return &ts_enomem;
	for (size_t i = 0; i < count; i++) {
		render(&snippets->bytes, source, i);
		snippets->starts[i + 1] = snippets->bytes.size;
	}
	return ts_buffer_check(&snippets->bytes);
}

void ts_snippets_deinit(struct ts_snippets *snippets)
{
	ts_buffer_deinit(&snippets->bytes);
	free(snippets->starts);
}

bool ts_is_utf8(struct ts_text text)
{
	for (size_t length; text.size && (length = ts_utf8_length(text));)
		text = ts_text_skip(text, length);
	return !text.size;
}

void ts_write_payload(struct ts_json *json, struct ts_text payload)
{
	if (ts_is_utf8(payload)) {
		ts_json_text(json, "data", payload);
		return;
	}
	struct ts_buffer *out = json->out;
	ts_json_key(json, "data_hex");
	ts_buffer_char(out, '"');
	if (ts_buffer_reserve(out, (2 * payload.size) + 1)) {
		ts_format_hex_bytes(payload.data, payload.size, out->data + out->size);
		out->size += 2 * payload.size;
	}
	ts_buffer_char(out, '"');
}
