#include "common/cursor.h"
#include "tests/unit/unit.h"

static struct ts_cursor cursor_over(struct ts_text bytes)
{
	return (struct ts_cursor){ .data = (const unsigned char *)bytes.data, .size = bytes.size };
}

TS_TEST(numbers_follow_the_byte_order)
{
	struct ts_cursor little = cursor_over(TS_TEXT("\1\2\3\4\5\6\7\10")), big = little;
	big.big_endian = true;
	ck_assert_uint_eq(ts_cursor_u64(&little), 0x0807060504030201);
	ck_assert_uint_eq(ts_cursor_uint(&big, 2), 0x0102);
	ck_assert_uint_eq(ts_cursor_uint(&big, 4), 0x03040506);
	ck_assert(!little.failed && !big.failed);
}

TS_TEST(a_short_read_gives_zero_and_the_failure_sticks)
{
	struct ts_cursor cursor = cursor_over(TS_TEXT("\1\2\3"));
	ck_assert_uint_eq(ts_cursor_u32(&cursor), 0);
	ck_assert_uint_eq(ts_cursor_left(&cursor), 0);
	ts_cursor_seek(&cursor, 0);
	ck_assert(cursor.failed);
}

TS_TEST(a_string_needs_its_terminator)
{
	struct ts_cursor cursor = cursor_over(TS_TEXT("one\0two"));
	ts_assert_text(ts_cursor_string(&cursor), "one");
	ck_assert(!cursor.failed);
	ts_assert_text(ts_cursor_string(&cursor), "");
	ck_assert(cursor.failed);
}

/* The examples of the DWARF 5 standard, section 7.6, and the ends of the range. */
static const struct {
	const char *bytes;
	uint64_t as_unsigned;
	int64_t as_signed;
} leb128_rows[] = {
	{ "\x02", 2, 2 },
	{ "\x7e", 126, -2 },
	{ "\x80\x01", 128, 128 },
	{ "\x81\x7f", 16257, -127 },
	{ "\xb9\x64", 12857, -3527 },
	{ "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", UINT64_MAX, -1 },
	{ "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f", UINT64_C(1) << 63, INT64_MIN },
};

TS_TEST_EACH(leb128_is_decoded, leb128_rows)
{
	struct ts_cursor first = cursor_over(ts_text_of(row->bytes)), second = first;
	ck_assert_uint_eq(ts_cursor_uleb128(&first), row->as_unsigned);
	ck_assert_int_eq(ts_cursor_sleb128(&second), row->as_signed);
	ck_assert(!first.failed && !ts_cursor_left(&first));
}

TS_PROPERTY(no_sequence_of_reads_leaves_the_input, 2000)
{
	size_t size = 1 + ts_random_below(24);
	ts_cleanup_free char *bytes = malloc(size);
	ck_assert_ptr_nonnull(bytes);
	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)ts_random_magnitude();
	struct ts_cursor cursor = cursor_over((struct ts_text){ bytes, size });
	while (!cursor.failed) {
		uint64_t choice = ts_random_below(5);
		if (choice == 0)
			ts_cursor_uint(&cursor, 1U << ts_random_below(4));
		else if (choice == 1)
			ts_cursor_sleb128(&cursor);
		else if (choice == 2)
			ts_cursor_string(&cursor);
		else if (choice == 3)
			ts_cursor_take(&cursor, ts_random_magnitude());
		else
			ts_cursor_seek(&cursor, ts_random_below(size + 2));
		ck_assert_uint_le(cursor.position, size);
	}
	ck_assert_uint_eq(cursor.position, size);
}
