#include "daemon/report/order/merge.h"
#include "daemon/report/order/pages.h"
#include "tests/unit/unit.h"

enum {
	PAGE = 256,
	MAX_FUNCTIONS = 60,
	MAX_SIZE = 400,
	MAX_RUNS = 70,
	MAX_PAGES = MAX_FUNCTIONS * (MAX_SIZE + PAGE) / PAGE + 1,
};

static const struct {
	const char *name, *stem, *unit;
	bool is_cold;
} keys[] = {
	{ "f", "f", "a.c", false },
	{ "f.constprop.0.isra.0", "f", "a.c", false },
	{ "f.part.0.cold", "f", "a.c", true },
	{ "f.cold.1", "f", "a.c", true },
	{ "f.lto_priv.3", "f", "a.c", false },
	{ "f.llvm.14395837461239587123", "f", "a.c", false },
	{ "nested.0", "nested", "a.c", false },
	{ "_ZL1fv.__uniq.161155198394018592638118035658190273149.llvm.7", "_ZL1fv",
	  "161155198394018592638118035658190273149", false },
	{ "f.avx2.part.0", "f.avx2", "a.c", false },
	{ "f.partial", "f.partial", "a.c", false },
	{ "cold", "cold", "a.c", false },
	{ ".cold", ".cold", "a.c", false },
	{ "f.", "f.", "a.c", false },
	{ "runtime.main", "runtime.main", "a.c", false },
	{ "_ZN4core..clone..Clone$GT$5cloneE.llvm.1", "_ZN4core..clone..Clone$GT$5cloneE", "a.c",
	  false },
};

TS_TEST_EACH(a_name_gives_its_function_key, keys)
{
	struct ts_function_key key = ts_function_key_of(ts_text_of(row->name), TS_TEXT("a.c"));
	ts_assert_text(key.stem, row->stem);
	ts_assert_text(key.unit, row->unit);
	ck_assert(key.is_cold == row->is_cold);
}

static void draw_functions(struct ts_functions *functions)
{
	uint64_t address = 0;
	for (uint32_t i = 0, count = 1 + ts_random_below(MAX_FUNCTIONS); i < count; i++) {
		struct ts_extent function = { address + ts_random_below(PAGE),
					      1 + ts_random_below(MAX_SIZE), i, TS_NOT_FOUND };
		ck_assert(ts_extents_append(&functions->all, function));
		address = function.address + function.size;
	}
}

static void draw_subset(const struct ts_functions *functions, struct ts_u32_vector *set)
{
	uint64_t rarity = 1 + ts_random_below(5);
	for (uint32_t i = 0; i < functions->all.size; i++)
		if (!ts_random_below(rarity))
			ck_assert(ts_u32_vector_append(set, i));
}

TS_PROPERTY(pages_are_those_that_hold_a_byte, 300)
{
	ts_cleanup(ts_functions_deinit) struct ts_functions functions = { 0 };
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector set = { 0 };
	draw_functions(&functions);
	draw_subset(&functions, &set);
	bool touched[MAX_PAGES] = { 0 };
	uint64_t pages = 0, bytes = 0;
	ts_vector_for_each (number, &set) {
		const struct ts_extent *function = &functions.all.data[*number];
		for (uint64_t i = 0; i < function->size; i++, bytes++) {
			pages += !touched[(function->address + i) / PAGE];
			touched[(function->address + i) / PAGE] = true;
		}
	}
	struct ts_page_use use = ts_page_use_of(&functions, &set, PAGE);
	ck_assert_uint_eq(use.pages, pages);
	ck_assert_uint_le(use.least_pages, pages);
	ck_assert_uint_ge(use.least_pages * PAGE, bytes);
}

TS_PROPERTY(a_merge_lists_each_function_once_however_the_runs_come, 100)
{
	ts_cleanup(ts_functions_deinit) struct ts_functions functions = { 0 };
	ts_cleanup(ts_runs_deinit) struct ts_runs runs = { .target = &functions };
	draw_functions(&functions);
	for (size_t count = 1 + ts_random_below(MAX_RUNS); count--;) {
		ck_assert(ts_run_vector_append(&runs.all, (struct ts_u32_vector){ 0 }));
		draw_subset(&functions, ts_vector_last(&runs.all));
		runs.function_count += ts_vector_last(&runs.all)->size;
	}
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector order = { 0 };
	ts_assert_ok(ts_runs_merge(&runs, PAGE, &order));

	bool unlisted[MAX_FUNCTIONS] = { 0 };
	ts_vector_for_each (run, &runs.all)
		ts_vector_for_each (function, run)
			unlisted[*function] = true;
	ts_vector_for_each (function, &order) {
		ck_assert(unlisted[*function]);
		unlisted[*function] = false;
	}
	ck_assert_ptr_null(memchr(unlisted, true, sizeof(unlisted)));

	struct ts_u32_vector *other = &runs.all.data[ts_random_below(runs.all.size)],
			     first = *other;
	*other = runs.all.data[0];
	runs.all.data[0] = first;
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector again = { 0 };
	ts_assert_ok(ts_runs_merge(&runs, PAGE, &again));
	ck_assert_uint_eq(again.size, order.size);
	for (size_t i = 0; i < order.size; i++)
		ck_assert_uint_eq(again.data[i], order.data[i]);
}
