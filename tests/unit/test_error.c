#include <errno.h>

#include "tests/unit/unit.h"

TS_TEST(context_and_place_come_before_the_cause)
{
	ts_cleanup_error struct ts_error *err = ts_error_prefix(
		ts_error_at_line(TS_ERROR_BAD_TRACE, 7, "no %s", "address"), "a%d", 1);
	ts_cleanup_error struct ts_error *copy = ts_error_copy(err);
	ck_assert_str_eq(copy->message, "a1: line 7: no address");
	ck_assert_int_eq(copy->code, TS_ERROR_BAD_TRACE);
	ck_assert_uint_eq(copy->line, 7);
	ck_assert_int_eq(copy->offset, -1);
}

TS_TEST(offset_zero_is_a_place)
{
	ts_cleanup_error struct ts_error *err = ts_error_at_offset(TS_ERROR_NOT_ELF, 0, "no magic");
	ck_assert_str_eq(err->message, "offset 0: no magic");
	ck_assert_int_eq(err->offset, 0);
}

TS_TEST(errno_picks_the_code)
{
	ts_assert_error(ts_error_errno(ENOSPC, "a"), TS_ERROR_NO_SPACE, "a: No space left");
	ts_assert_error(ts_error_errno(ENOMEM, "b"), TS_ERROR_NO_MEMORY, "b: Cannot allocate");
	ts_assert_error(ts_error_errno(EIO, "c"), TS_ERROR_INTERNAL, "c: Input/output error");
	ts_assert_error(ts_error_errno(EMFILE, "d"), TS_ERROR_INTERNAL, "raise `ulimit -Hn`");
}

TS_TEST(success_and_no_memory_pass_through_a_prefix)
{
	ts_assert_ok(ts_error_prefix(NULL, "context"));
	ts_error_destroy(ts_error_prefix(&ts_enomem, "context"));
	ck_assert_str_eq(ts_enomem.message, "out of memory");
}

static const enum ts_error_code codes[] = {
#define X(name, code, status) TS_ERROR_##name,
	TS_ERROR_CODES(X)
#undef X
};

TS_TEST(each_code_has_a_name_of_its_own)
{
	enum ts_error_code parsed;
	for (size_t i = 0; i < TS_ARRAY_SIZE(codes); i++) {
		ck_assert(ts_error_code_parse(ts_error_code_name(codes[i]), &parsed));
		ck_assert_int_eq(parsed, codes[i]);
	}
	ck_assert(!ts_error_code_parse("no_such_code", &parsed));
}
