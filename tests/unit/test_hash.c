#include "common/hash.h"
#include "tests/unit/unit.h"

TS_PROPERTY(a_pair_set_numbers_like_a_table, 10)
{
	enum {
		SCOPES = 3,
		KEYS = 400
	};
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set set = { 0 };
	uint32_t numbers[SCOPES][KEYS], count = 0;
	memset(numbers, 0xff, sizeof(numbers));
	for (int i = 0; i < 1000; i++) {
		uint32_t scope = ts_random_below(SCOPES);
		uint64_t key = ts_random_below(KEYS);
		ck_assert_uint_eq(ts_pair_set_find(&set, scope, key << 40), numbers[scope][key]);
		if (numbers[scope][key] == TS_NOT_FOUND)
			numbers[scope][key] = count++;
		ck_assert_uint_eq(ts_pair_set_add(&set, scope, key << 40), numbers[scope][key]);
	}
	ck_assert_uint_eq(set.size, count);
}

static uint32_t scan_for(const struct ts_string_set *set, struct ts_text text)
{
	for (uint32_t i = 0; i < ts_string_set_size(set); i++)
		if (ts_text_equal(ts_string_set_get(set, i), text))
			return i;
	return TS_NOT_FOUND;
}

TS_PROPERTY(a_string_set_numbers_like_a_list, 10)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set set = { 0 };
	for (int i = 0; i < 500; i++) {
		char bytes[5];
		struct ts_text text = { bytes, ts_random_below(sizeof(bytes) + 1) };
		for (size_t j = 0; j < text.size; j++)
			bytes[j] = "a\0\xff"[ts_random_below(3)];
		uint32_t number = scan_for(&set, text);
		ck_assert_uint_eq(ts_string_set_find(&set, text), number);
		if (number == TS_NOT_FOUND)
			number = ts_string_set_size(&set);
		ck_assert_uint_eq(ts_string_set_add(&set, text), number);
		struct ts_text kept = ts_string_set_get(&set, number);
		ck_assert(ts_text_equal(kept, text) && kept.data[kept.size] == '\0');
	}
}
