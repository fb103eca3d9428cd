#include "common/json_tree.h"
#include "tests/unit/unit.h"

static struct ts_error *refuse_past(void *limit, uint64_t bytes)
{
	return bytes > *(uint64_t *)limit ? ts_error_format(TS_ERROR_TOO_LARGE, "too much") : NULL;
}

/* jansson fails an assertion if its buffer for the number cannot grow. */
TS_TEST(a_parse_can_be_refused_at_any_size_also_inside_a_token)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	ts_buffer_string(&text, "[");
	for (int i = 0; i < 1000; i++)
		ts_buffer_string(&text, "{\"key\":[1,\"two\"]},");
	ts_buffer_string(&text, "0.");
	ts_buffer_repeat(&text, '5', 200000);
	ts_buffer_string(&text, "]");
	ts_cleanup_json json_t *root = NULL;
	uint64_t limit = 0;
	for (; !root; limit += 50000) {
		ts_cleanup_error struct ts_error *err =
			ts_json_parse(ts_buffer_view(&text),
				      &(struct ts_json_meter){ refuse_past, &limit }, NULL, &root);
		ck_assert(err ? err->code == TS_ERROR_TOO_LARGE && !root : !!root);
	}
	ck_assert_uint_gt(limit, 1000 * sizeof(json_t) + 200000);
	ck_assert_uint_eq(json_array_size(root), 1001);
}

TS_TEST(bad_text_is_told_apart_from_a_lack_of_memory)
{
	json_t *root;
	json_error_t fault;
	ts_assert_ok(ts_json_parse(TS_TEXT("{\"a\": [1],\n\"a\": 2}"), NULL, &fault, &root));
	ck_assert(!root && fault.line == 2);
}
