#include <stdio.h>

#include "common/clock.h"
#include "daemon/resolve/plan_cache.h"
#include "tests/unit/unit.h"

enum {
	UNIT = TS_PLAN_CACHE_BYTES / 350
};

static void add(struct ts_lru *cache, const char *key, size_t size_of_info)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = calloc(1, sizeof(*plan));
	struct ts_file *file = calloc(1, sizeof(*file));
	plan->references = 1;
	file->name = strdup("app");
	file->builds = strdup("");
	file->info = calloc(1, sizeof(*file->info));
	file->info->memory = size_of_info;
	ck_assert(ts_file_vector_append(&plan->files, file));
	ts_plan_cache_put(cache, key, plan, 1, 600 * TS_SECOND);
}

static bool holds(struct ts_lru *cache, const char *key, uint64_t version)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = ts_plan_cache_get(cache, key, version);
	return plan;
}

TS_TEST(large_plans_push_one_another_out)
{
	ts_cleanup(ts_lru_deinit) struct ts_lru plans = { 0 };
	struct ts_lru *cache = &plans;
	char keys[6][8];
	for (size_t i = 0; i < TS_ARRAY_SIZE(keys); i++) {
		snprintf(keys[i], sizeof(keys[i]), "%zu", i);
		add(cache, keys[i], (size_t)100 * UNIT);
		ck_assert(holds(cache, keys[i], 1) && !holds(cache, keys[i], 2));
	}
	size_t held = 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(keys); i++)
		held += holds(cache, keys[i], 1);
	ck_assert_uint_eq(held, 3);

	add(cache, "huge", (size_t)400 * UNIT);
	ck_assert(holds(cache, "huge", 1) && !holds(cache, keys[5], 1));
}
