#include "daemon/http/multipart.h"
#include "tests/unit/unit.h"

static struct ts_error *note_part(void *context, const char *name, const char *file_name)
{
	ts_buffer_format(context, "<%s %s>", name, file_name ? file_name : "field");
	return NULL;
}

static struct ts_error *note_bytes(void *context, const char *bytes, size_t size)
{
	ts_buffer_append(context, bytes, size);
	return NULL;
}

static struct ts_error *parse_in_pieces(struct ts_text body, struct ts_buffer *seen)
{
	static const struct ts_multipart_handler handler = { note_part, note_bytes };
	ts_cleanup(ts_multipart_parser_deinit) struct ts_multipart_parser parser;
	struct ts_error *err = ts_multipart_parser_init(
		&parser, "multipart/form-data; boundary=edge", &handler, seen);
	while (!err && body.size) {
		size_t size = 1 + ts_random_below(body.size < 20 ? body.size : 20);
		err = ts_multipart_parser_write(&parser, body.data, size);
		body = ts_text_skip(body, size);
	}
	return err ? err : ts_multipart_parser_finish(&parser);
}

TS_PROPERTY(parts_come_out_as_they_went_in_however_the_body_is_cut, 500)
{
	/* What nearly makes a delimiter. */
	static const char *const pieces[] = {
		"\r\n", "\r", "--", "\r\n--edg", "x--edge", "\r\n\r\n"
	};
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer expected = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer seen = { 0 };
	for (unsigned part = ts_random_below(4); part; part--) {
		bool is_file = ts_random_below(2);
		ts_buffer_format(&body,
				 "--edge\r\nContent-Disposition: form-data; name=\"%u\"%s\r\n\r\n",
				 part, is_file ? "; filename=\"a \\\"b\\\"; c\"" : "");
		ts_buffer_format(&expected, "<%u %s>", part, is_file ? "a \"b\"; c" : "field");
		for (unsigned count = ts_random_below(12); count; count--) {
			const char *piece = pieces[ts_random_below(TS_ARRAY_SIZE(pieces))];
			ts_buffer_string(&body, piece);
			ts_buffer_string(&expected, piece);
		}
		ts_buffer_string(&body, "\r\n");
	}
	ts_buffer_string(&body, "--edge--");
	ts_assert_ok(parse_in_pieces(ts_buffer_view(&body), &seen));
	ck_assert(ts_text_equal(ts_buffer_view(&seen), ts_buffer_view(&expected)));

	body.size = ts_random_below(body.size);
	ts_assert_error(parse_in_pieces(ts_buffer_view(&body), &seen), TS_ERROR_BAD_REQUEST,
			"multipart");
}
