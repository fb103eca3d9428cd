#include <stdio.h>

#include "common/clock.h"
#include "daemon/resolve/plan_memo.h"
#include "tests/unit/unit.h"

enum {
	KIB = 1024
};

static void add(struct ts_plan_memo *memo, const char *key, size_t size_of_facts)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = calloc(1, sizeof(*plan));
	struct ts_file *file = calloc(1, sizeof(*file));
	plan->references = 1;
	file->name = strdup("app");
	file->facts = json_pack("{s[o]}", "needs_dwo", json_sprintf("%*s", (int)size_of_facts, ""));
	ck_assert(ts_file_vector_append(&plan->files, file));
	ts_plan_memo_add(memo, key, plan, 1, 600 * TS_SECOND);
}

static bool holds(struct ts_plan_memo *memo, const char *key, uint64_t version)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = ts_plan_memo_recall(memo, key, version);
	return plan;
}

TS_TEST(large_plans_push_one_another_out)
{
	struct ts_plan_memo *memo;
	ts_assert_ok(ts_plan_memo_create((size_t)350 * KIB, &memo));
	char keys[20][8];
	for (size_t i = 0; i < TS_ARRAY_SIZE(keys); i++) {
		snprintf(keys[i], sizeof(keys[i]), "%zu", i);
		add(memo, keys[i], (size_t)100 * KIB);
		ck_assert(holds(memo, keys[i], 1) && !holds(memo, keys[i], 2));
	}
	size_t held = 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(keys); i++)
		held += holds(memo, keys[i], 1);
	ck_assert(held >= 2 && held <= 3);

	add(memo, "huge", (size_t)1000 * KIB);
	ck_assert(holds(memo, "huge", 1) && !holds(memo, keys[19], 1));
	ts_plan_memo_destroy(memo);
}
