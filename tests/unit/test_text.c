#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "common/clock.h"
#include "tests/unit/unit.h"

TS_TEST(words_are_split_at_any_blank)
{
	struct ts_text rest = TS_TEXT(" \tone  two\r\n");
	ts_assert_text(ts_text_trim(rest), "one  two");
	ts_assert_text(ts_text_next_word(&rest), "one");
	ts_assert_text(ts_text_next_word(&rest), "two");
	ts_assert_text(ts_text_next_word(&rest), "");
}

TS_TEST(a_base_name_follows_the_last_slash)
{
	ts_assert_text(ts_text_base_name(TS_TEXT("/usr/lib/libc.so")), "libc.so");
	ts_assert_text(ts_text_base_name(TS_TEXT("app")), "app");
	ts_assert_text(ts_text_base_name((struct ts_text){ 0 }), "");
}

TS_PROPERTY(printed_numbers_parse_back, 3000)
{
	uint64_t value = ts_random_magnitude(), parsed;
	char text[32];
	snprintf(text, sizeof(text), ts_random_below(2) ? "%#" PRIX64 : "%020" PRIx64, value);
	ck_assert(ts_parse_hex(ts_text_of(text), &parsed) && parsed == value);
	snprintf(text, sizeof(text), "%" PRIu64, value);
	ck_assert(ts_parse_decimal(ts_text_of(text), &parsed) && parsed == value);
}

static const char *const not_numbers[] = {
	"", "0x", "-1", "+1", " 1", "1 ", "1z", "0x0x1", "18446744073709551616",
};

TS_TEST_EACH(no_parser_takes_a_part_or_an_overflow, not_numbers)
{
	uint64_t value;
	int64_t duration;
	ck_assert(!ts_parse_hex(ts_text_of(*row), &value));
	ck_assert(!ts_parse_decimal(ts_text_of(*row), &value));
	ck_assert(!ts_parse_size(ts_text_of(*row), &value));
	ck_assert(!ts_parse_duration(ts_text_of(*row), &duration));
}

struct quantity {
	const char *text;
	int64_t value; /* -1 if it is refused. */
};

static const struct quantity sizes[] = {
	{ "4096", 4096 }, { "1k", 1024 }, { "512M", 536870912 }, { "2T", 2199023255552 },
	{ "M", -1 },	  { "1.5G", -1 }, { "16777216T", -1 },
};

TS_TEST_EACH(sizes_take_binary_units, sizes)
{
	uint64_t value;
	ck_assert_int_eq(ts_parse_size(ts_text_of(row->text), &value) ? (int64_t)value : -1,
			 row->value);
}

static const struct quantity durations[] = {
	{ "2", 2 * TS_SECOND },
	{ "250ms", 250000000 },
	{ "1.5s", 1500000000 },
	{ "0.5us", 500 },
	{ "30d", 2592000 * TS_SECOND },
	{ "1w", -1 },
	{ "s", -1 },
	{ "100000d", -1 },
};

TS_TEST_EACH(durations_take_units_and_fractions, durations)
{
	int64_t value;
	ck_assert_int_eq(ts_parse_duration(ts_text_of(row->text), &value) ? value : -1, row->value);
}

/* The shortest prefix that jansson takes for UTF-8. */
static size_t length_by_jansson(struct ts_text text)
{
	for (size_t size = 1; size <= text.size; size++) {
		json_t *string = json_stringn(text.data, size);
		if (string) {
			json_decref(string);
			return size;
		}
	}
	return 0;
}

TS_PROPERTY(utf8_is_what_jansson_accepts, 10000)
{
	static const char edges[] =
		"\x00\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5";
	char bytes[4];
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = edges[ts_random_below(i ? 9 : sizeof(edges) - 1)];
	struct ts_text text = { bytes, ts_random_below(sizeof(bytes) + 1) };
	ck_assert_uint_eq(ts_utf8_length(text), length_by_jansson(text));
}
