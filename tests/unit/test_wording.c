#include "client/wording.h"
#include "tests/unit/unit.h"

static const struct ts_flag command_flags[] = {
	{ .name = "kind", .value = "KIND" },
	{ .name = "module", .value = "NAME=ID" },
	{ .name = "fail-above", .value = "PERCENT" },
	{ .name = "force" },
	{ 0 },
};
static const ts_flag_tables tables = { command_flags };

static void check_wording(const char *message, bool is_about_options, const char *expected)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	ts_wording_use_flags(tables);
	ts_append_reworded(&out, ts_text_of(message), is_about_options);
	ck_assert_str_eq(ts_buffer_c_string(&out), expected ? expected : message);
}

TS_TEST(options_become_flags)
{
	check_wording("odd; check it, or give kind=crashlog to go on", false,
		      "odd; check it, or give --kind crashlog to go on");
	check_wording("odd; bind it with module=NAME=ID", false,
		      "odd; bind it with --module NAME=ID");
	check_wording("held; add force=true", false, "held; add --force");
	check_wording("fail_above cannot be 'x'; give 1, 2 or 3", true,
		      "--fail-above cannot be 'x'; give 1, 2 or 3");
}

TS_TEST(remedies_that_need_the_api_are_left_out)
{
	check_wording("full; wait, send it with keep=false, or raise --data-limit", false,
		      "full; wait, or raise --data-limit");
	check_wording("none; run `tracesymc upload` or POST /v1/binaries", false,
		      "none; run `tracesymc upload`");
	check_wording("two; ask /v1/lookup, or delete one", false, "two; delete one");
	check_wording("two; take it from /v1/latencies", false, "two");
}

TS_TEST(bytes_become_sizes)
{
	check_wording("over 1572864 bytes, not 12 bytes or 4096 lines", false,
		      "over 1.5 MiB, not 12 bytes or 4096 lines");
}

TS_TEST(other_text_stays)
{
	check_wording("", false, NULL);
	check_wording("fail_above is defined twice; choose a kind, or fail_above.c", false, NULL);
	check_wording("no  map; run  it with --label a=b, or -XX:a=b", false, NULL);
}
