#include "common/digest.h"
#include "tests/unit/unit.h"

/* FIPS 180-2, appendix B.1. */
#define DIGEST_OF_ABC "sha256-ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

TS_TEST(a_digest_is_the_sha256_of_all_parts)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_update(&hasher, "a", 1);
	ts_hasher_update(&hasher, NULL, 0);
	ts_hasher_update(&hasher, "bc", 2);
	struct ts_digest digest = ts_hasher_finish(&hasher);
	ck_assert_str_eq(digest.text, DIGEST_OF_ABC);
}

static struct ts_digest digest_of_fields(const char *first, const char *second)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, first);
	ts_hasher_field(&hasher, second);
	return ts_hasher_finish(&hasher);
}

TS_TEST(fields_do_not_run_together)
{
	struct ts_digest one = digest_of_fields("ab", "c"), other = digest_of_fields("a", "bc");
	ck_assert_str_ne(one.text, other.text);
}

TS_TEST(ids_are_lower_cased)
{
	struct ts_id id;
	ts_assert_ok(ts_id_parse(TS_TEXT("FB66aB"), &id));
	ck_assert_str_eq(id.text, "fb66ab");
	ck_assert(!ts_id_is_digest(id.text));
	ts_assert_ok(ts_id_parse(TS_TEXT(DIGEST_OF_ABC), &id));
	ck_assert(ts_id_is_digest(id.text));
}

static const char *const bad_ids[] = {
	"", "abc", "0x12", "../a", "sha256-", "sha256-abcd", (DIGEST_OF_ABC "00"),
};

TS_TEST_EACH(a_bad_id_is_refused, bad_ids)
{
	struct ts_id id;
	ts_assert_error(ts_id_parse(ts_text_of(*row), &id), TS_ERROR_BAD_OPTION, "is not an id");
}

TS_TEST(a_build_id_has_a_longest_length)
{
	char digits[2 * TS_MAX_BUILD_ID_BYTES + 2];
	memset(digits, 'a', sizeof(digits));
	struct ts_id id;
	ts_assert_ok(ts_id_parse((struct ts_text){ digits, sizeof(digits) - 2 }, &id));
	ts_assert_error(ts_id_parse((struct ts_text){ digits, sizeof(digits) }, &id),
			TS_ERROR_BAD_OPTION, "is not an id");
}
