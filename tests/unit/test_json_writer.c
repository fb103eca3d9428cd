#include <jansson.h>

#include "common/json_writer.h"
#include "tests/unit/unit.h"

TS_TEST(commas_stand_only_between_values)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	struct ts_json json = { .out = &out };
	ts_json_begin_object(&json, NULL);
	ts_json_begin_array(&json, "a");
	ts_json_begin_object(&json, NULL);
	ts_json_end_object(&json);
	ts_json_number(&json, NULL, 1);
	ts_json_string(&json, NULL, NULL);
	ts_json_end_array(&json);
	ts_json_bool(&json, "b", true);
	ts_json_hex(&json, "c", UINT64_MAX);
	ts_json_end_object(&json);
	ts_assert_text(ts_buffer_view(&out),
		       "{\"a\":[{},1,null],\"b\":true,\"c\":\"0xffffffffffffffff\"}");
}

#define REPLACEMENT "\xef\xbf\xbd"

/* What goes in, and what a reader of the JSON gets back. */
static const char *const pieces[][2] = {
	{ "x", "x" },
	{ "plain text", "plain text" },
	{ "\"", "\"" },
	{ "\\", "\\" },
	{ "\n", "\n" },
	{ "\x1f", "\x1f" },
	{ "\x7f", "\x7f" },
	{ "\xc3\xa9", "\xc3\xa9" },
	{ "\xf0\x9f\xa6\x80", "\xf0\x9f\xa6\x80" },
	{ "\xff", REPLACEMENT },
	{ "\xe2\x82", REPLACEMENT REPLACEMENT },
	{ "\xed\xa0\x80", REPLACEMENT REPLACEMENT REPLACEMENT },
};

TS_PROPERTY(jansson_reads_back_any_quoted_text, 3000)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 }, expected = { 0 }, out = { 0 };
	for (uint64_t count = ts_random_below(40); count; count--) {
		size_t piece = ts_random_below(ts_random_below(2) ? 2 : TS_ARRAY_SIZE(pieces));
		ts_buffer_string(&text, pieces[piece][0]);
		ts_buffer_string(&expected, pieces[piece][1]);
	}
	ts_json_quote(&out, ts_buffer_view(&text));
	json_t *parsed = json_loadb(out.data, out.size, JSON_DECODE_ANY, NULL);
	ck_assert_pstr_eq(json_string_value(parsed), ts_buffer_c_string(&expected));
	json_decref(parsed);
}
