#include "common/percent.h"
#include "tests/unit/unit.h"

TS_TEST(each_place_escapes_what_it_cannot_hold)
{
	static const struct {
		const char *safe, *encoded;
	} places[] = {
		{ TS_SAFE_IN_QUERY, "aZ9-~%2F%20%2B%25%0A%C3%A9" },
		{ TS_SAFE_IN_PATH, "aZ9-~/%20%2B%25%0A%C3%A9" },
		{ TS_SAFE_IN_HEADER, "aZ9-~/ +%25%0A%C3%A9" },
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(places); i++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
		ts_percent_encode(&out, "aZ9-~/ +%\n\xc3\xa9", places[i].safe);
		ck_assert_str_eq(ts_buffer_c_string(&out), places[i].encoded);
	}
}

TS_TEST(a_header_keeps_all_visible_characters_but_the_percent_sign)
{
	for (char text[2] = " "; text[0] <= '~'; text[0]++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
		ts_percent_encode(&out, text, TS_SAFE_IN_HEADER);
		ck_assert_str_eq(ts_buffer_c_string(&out), text[0] == '%' ? "%25" : text);
	}
}

TS_TEST(only_whole_escapes_are_undone)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	ts_percent_decode(&out, TS_TEXT("%c3%A9 100% %zz %25 %4"));
	ck_assert_str_eq(ts_buffer_c_string(&out), "\xc3\xa9 100% %zz % %4");
}
