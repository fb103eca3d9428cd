#include <inttypes.h>
#include <stdio.h>

#include "common/buffer.h"
#include "common/vector.h"
#include "tests/unit/unit.h"

TS_TEST(an_empty_buffer_is_an_empty_string)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	ck_assert_str_eq(ts_buffer_c_string(&buffer), "");
}

TS_TEST(appends_add_up)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	ts_buffer_repeat(&buffer, ' ', 2);
	ts_buffer_string(&buffer, "main");
	ts_buffer_char(&buffer, '+');
	ts_buffer_format(&buffer, "%d (%s)", 16, "a name longer than the first allocation");
	ts_assert_text(ts_buffer_view(&buffer),
		       "  main+16 (a name longer than the first allocation)");
}

TS_TEST(a_failed_append_is_remembered_and_loses_nothing)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	ts_buffer_string(&buffer, "kept");
	ck_assert(!ts_buffer_reserve(&buffer, SIZE_MAX));
	ts_buffer_char(&buffer, '!');
	ck_assert_ptr_eq(ts_buffer_check(&buffer), &ts_enomem);
	ck_assert_ptr_null(ts_buffer_c_string(&buffer));
	ts_assert_text(ts_buffer_view(&buffer), "kept!");
}

static void assert_prints_like_printf(uint64_t value)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	ts_buffer_decimal(&buffer, value);
	ts_buffer_hex(&buffer, value);
	char expected[64];
	snprintf(expected, sizeof(expected), "%" PRIu64 "0x%" PRIx64, value, value);
	ts_assert_text(ts_buffer_view(&buffer), expected);
}

TS_PROPERTY(numbers_print_like_printf, 5000)
{
	assert_prints_like_printf(ts_random_magnitude());
}

TS_TEST(powers_of_ten_print_like_printf)
{
	uint64_t power = 1;
	for (int digits = 1; digits <= 20; digits++, power *= 10) {
		assert_prints_like_printf(power - 1);
		assert_prints_like_printf(power);
	}
}

TS_TEST(a_vector_keeps_its_elements_as_it_grows)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector squares = { 0 };
	for (uint64_t i = 0; i < 1000; i++)
		ck_assert(ts_u64_vector_append(&squares, i * i));
	ck_assert(!ts_u64_vector_reserve(&squares, SIZE_MAX));
	uint64_t count = 0;
	ts_vector_for_each (square, &squares) {
		ck_assert_uint_eq(*square, count * count);
		count++;
	}
	ck_assert_uint_eq(count, 1000);
}

TS_TEST(bisection_finds_the_end_of_every_leading_part)
{
	for (size_t count = 0; count < 10; count++)
		for (size_t leading = 0; leading <= count + 1; leading++)
			ck_assert_uint_eq(ts_partition_point(i, count, i < leading),
					  leading < count ? leading : count);
}
