#include "daemon/report/xray/pieces.h"

struct ts_error *ts_pieces_init(struct ts_pieces *pieces, const struct ts_xray_source *source,
				size_t count, ts_piece_renderer *render)
{
	*pieces = (struct ts_pieces){ .starts = calloc(count + 1, sizeof(*pieces->starts)) };
	if (!pieces->starts)
		return &ts_enomem;
	for (size_t i = 0; i < count; i++) {
		render(&pieces->bytes, source, i);
		pieces->starts[i + 1] = pieces->bytes.size;
	}
	return ts_buffer_check(&pieces->bytes);
}

void ts_pieces_deinit(struct ts_pieces *pieces)
{
	ts_buffer_deinit(&pieces->bytes);
	free(pieces->starts);
}

bool ts_is_utf8(struct ts_text text)
{
	for (size_t length; text.size && (length = ts_utf8_length(text));)
		text = ts_text_skip(text, length);
	return !text.size;
}

void ts_xray_write_payload(struct ts_json *json, struct ts_text payload)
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

void ts_xray_write_wide_number(struct ts_json *json, const char *key, uint64_t value)
{
	ts_json_key(json, key);
	ts_buffer_char(json->out, '"');
	ts_buffer_decimal(json->out, value);
	ts_buffer_char(json->out, '"');
}
