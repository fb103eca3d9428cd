#include <stdio.h>

#include "daemon/http/links.h"
#include "tests/unit/unit.h"

static bool finds(struct ts_links *links, const struct ts_link_secret *secret, int64_t now,
		  struct ts_caller *ret)
{
	struct ts_digest digest = ts_digest_of(ts_text_of(secret->text));
	return ts_links_find(links, &digest, now, ret);
}

TS_TEST(a_link_has_its_makers_space_and_no_rank_until_it_expires)
{
	ts_cleanup(ts_links_deinit) struct ts_links links = { 0 };
	struct ts_caller root = { "uid:0", "uid:0", .is_admin = true, .is_local = true }, found;
	struct ts_link_secret secret;
	ck_assert(!ts_links_add(&links, &root, 0, &secret));
	ck_assert(finds(&links, &secret, TS_LINK_LIFETIME - 1, &found));
	ck_assert_str_eq(found.space, "uid:0");
	ck_assert(!found.is_admin && !found.is_local);
	ck_assert(!finds(&links, &secret, TS_LINK_LIFETIME, &found));
}

TS_TEST(links_are_in_use_only_while_a_page_keeps_calling)
{
	ts_cleanup(ts_links_deinit) struct ts_links links = { 0 };
	struct ts_link_secret secret;
	const int64_t minute = 60 * TS_SECOND;
	ck_assert(!ts_links_are_in_use(&links, 0));
	ck_assert(!ts_links_add(&links, &(struct ts_caller){ 0 }, 0, &secret));
	ck_assert(ts_links_are_in_use(&links, 2 * minute));
	ck_assert(!ts_links_are_in_use(&links, 3 * minute));
	ts_links_note_visit(&links, 10 * minute);
	ck_assert(ts_links_are_in_use(&links, 12 * minute));
	ck_assert(!ts_links_are_in_use(&links, 13 * minute));
}

TS_TEST(a_full_table_of_links_refuses_until_some_expire)
{
	ts_cleanup(ts_links_deinit) struct ts_links links = { 0 };
	struct ts_caller caller = { 0 };
	struct ts_link_secret secret;
	for (int i = 0; i < TS_MAX_LINKS; i++) {
		snprintf(caller.name, sizeof(caller.name), "uid:%d", i);
		ck_assert(!ts_links_add(&links, &caller, i, &secret));
	}
	ts_cleanup_error struct ts_error *err = ts_links_add(&links, &caller, TS_SECOND, &secret);
	ck_assert(err && err->code == TS_ERROR_UNAVAILABLE);
	ck_assert(!ts_links_add(&links, &caller, TS_LINK_LIFETIME, &secret));
}

TS_PROPERTY(no_damage_to_a_token_file_puts_its_secret_in_an_error, 2000)
{
	char text[] =
		"ann user QQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQ\nbob admin ZZZZZZZZZZZZZZZZZZZZZZZZ\n";
	for (int i = 0; i < 2; i++)
		text[ts_random() % (sizeof(text) - 1)] = (char)ts_random();
	ts_cleanup(ts_tokens_deinit) struct ts_tokens tokens = { 0 };
	ts_cleanup_error struct ts_error *err =
		ts_tokens_parse((struct ts_text){ text, sizeof(text) - 1 }, &tokens);
	ck_assert(!err ||
		  (err->line && !strstr(err->message, "QQ") && !strstr(err->message, "ZZ")));
	struct ts_digest empty = ts_digest_of(TS_TEXT(""));
	ck_assert(!ts_tokens_find(&tokens, &empty));
}

TS_PROPERTY(shares_stay_within_the_limit_and_leave_room_for_a_newcomer, 200)
{
	const uint64_t limit = 64 + ts_random() % 1000;
	struct ts_limiter *limiter;
	ck_assert(!ts_limiter_create((uint64_t[TS_RESOURCE_COUNT]){ [TS_BODY_BYTES] = limit },
				     &limiter));
	struct ts_account *accounts[] = { ts_account_open(limiter, "a"),
					  ts_account_open(limiter, "b"),
					  ts_account_open(limiter, "c") };
	uint64_t held[TS_ARRAY_SIZE(accounts)] = { 0 };
	for (int step = 0; step < 200; step++) {
		size_t who = ts_random() % TS_ARRAY_SIZE(accounts);
		uint64_t amount = ts_random() % (limit / 8);
		if (ts_random() % 8 == 0) {
			ts_account_give_back(accounts[who], TS_BODY_BYTES, held[who]);
			held[who] = 0;
		}
		ts_cleanup_error struct ts_error *err =
			ts_account_take(accounts[who], TS_BODY_BYTES, amount);
		ck_assert(!err || err->code == (held[who] ? TS_ERROR_BUSY : TS_ERROR_OVERLOADED));
		held[who] += err ? 0 : amount;
		uint64_t used = ts_limiter_usage(limiter, TS_BODY_BYTES).used;
		ck_assert_uint_eq(used, held[0] + held[1] + held[2]);
		ck_assert_uint_le(used, limit - limit / 8);
	}
	for (size_t i = 0; i < TS_ARRAY_SIZE(accounts); i++)
		ts_account_close(accounts[i]);
	ts_limiter_destroy(limiter);
}
