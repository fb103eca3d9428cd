#include "daemon/report/order/merge.h"

#include "common/cancel.h"

enum {
	WORD_BITS = 64,
	MAX_PASSES = 8,
	/* Pairs of a place and a run that one pass may weigh. A count keeps the result the same on
	 * every machine, as a time limit would not. */
	PASS_BUDGET = 40000000,
	MIN_REACH = 4,
};

struct item {
	uint32_t function, name;
	uint64_t time;	 /* The sum of its relative positions in the runs. */
	uint64_t *users; /* A bit for each run, from the top of the first word. */
};
TS_DEFINE_VECTOR(item_vector, struct item)

struct group {
	const uint64_t *users;
	uint32_t first, end; /* Items. */
	uint32_t size;	     /* In bytes, but at most a page: more makes no difference. */
	uint32_t pass;	     /* The last that placed it. */
};
TS_DEFINE_VECTOR(group_vector, struct group)

struct merger {
	const struct ts_functions *target;
	uint32_t page_size;
	size_t run_count, words;
	uint64_t *bits;
	struct item_vector items;
	struct group_vector groups;
	/* For each place between groups. */
	uint32_t *gaps;
	uint64_t *costs;
};

static void merger_deinit(struct merger *merger)
{
	free(merger->bits);
	item_vector_deinit(&merger->items);
	group_vector_deinit(&merger->groups);
	free(merger->gaps);
	free(merger->costs);
}

static uint64_t bit_of(size_t run)
{
	return UINT64_C(1) << (WORD_BITS - 1 - run % WORD_BITS);
}

static bool is_used_by(const struct group *group, size_t run)
{
	return group->users[run / WORD_BITS] & bit_of(run);
}

/* The longest first, and otherwise by their contents. */
static int compare_runs(const void *left, const void *right, void *context)
{
	const struct ts_u32_vector *a = left, *b = right;
	const struct ts_extent *all = ((const struct merger *)context)->target->all.data;
	int order = TS_COMPARE(b->size, a->size);
	for (size_t i = 0; !order && i < a->size; i++)
		order = TS_COMPARE(all[a->data[i]].name, all[b->data[i]].name);
	return order;
}

/* Turns each count of uses that is not 0 into the number of the function's item. */
static bool create_items(struct merger *merger, uint32_t *uses)
{
	for (uint32_t function = 0; function < merger->target->all.size; function++) {
		if (!uses[function])
			continue;
		uses[function] = merger->items.size;
		struct item item = { .function = function,
				     .name = merger->target->all.data[function].name };
		if (!item_vector_append(&merger->items, item))
			return false;
	}
	if (!(merger->bits = calloc(merger->items.size * merger->words + 1, sizeof(uint64_t))))
		return false;
	for (size_t i = 0; i < merger->items.size; i++)
		merger->items.data[i].users = merger->bits + i * merger->words;
	return true;
}

static bool collect_items(struct merger *merger, const struct ts_runs *runs)
{
	ts_cleanup_free uint32_t *item_of = ts_runs_count_uses(runs);
	ts_cleanup_free struct ts_u32_vector *sorted = calloc(runs->all.size, sizeof(*sorted));
	if (!item_of || !sorted || !create_items(merger, item_of))
		return false;
	memcpy(sorted, runs->all.data, runs->all.size * sizeof(*sorted));
	qsort_r(sorted, runs->all.size, sizeof(*sorted), compare_runs, merger);
	for (size_t run = 0; merger->items.size && run < runs->all.size; run++) {
		for (uint64_t i = 0; i < sorted[run].size; i++) {
			struct item *item = &merger->items.data[item_of[sorted[run].data[i]]];
			item->users[run / WORD_BITS] |= bit_of(run);
			item->time += (i << 32) / sorted[run].size;
		}
	}
	return true;
}

/* At the first run in which two sets differ, the one that has it comes first, unless an odd number
 * of earlier runs is absent. That reflection makes neighbours differ in few runs. */
static int compare_users(const uint64_t *a, const uint64_t *b, size_t words)
{
	int absent = 0;
	for (size_t i = 0; i < words; i++) {
		if (a[i] == b[i]) {
			absent += __builtin_popcountll(~a[i]);
			continue;
		}
		uint64_t bit = bit_of(__builtin_clzll(a[i] ^ b[i]));
		absent += __builtin_popcountll(~a[i] & ~(bit | (bit - 1)));
		return ((a[i] & bit) != 0) == (absent % 2 == 0) ? -1 : 1;
	}
	return 0;
}

static int compare_items(const void *left, const void *right, void *context)
{
	const struct item *a = left, *b = right;
	int order = compare_users(a->users, b->users, ((const struct merger *)context)->words);
	if (!order)
		order = TS_COMPARE(a->time, b->time);
	return order ? order : TS_COMPARE(a->name, b->name);
}

static uint32_t up_to_a_page(const struct merger *merger, uint64_t bytes)
{
	return bytes < merger->page_size ? bytes : merger->page_size;
}

static bool form_groups(struct merger *merger)
{
	struct item *items = merger->items.data;
	qsort_r(items, merger->items.size, sizeof(*items), compare_items, merger);
	for (uint32_t i = 0; i < merger->items.size; i++) {
		if ((!i || compare_users(items[i - 1].users, items[i].users, merger->words)) &&
		    !group_vector_append(&merger->groups,
					 (struct group){ .users = items[i].users, .first = i }))
			return false;
		struct group *group = ts_vector_last(&merger->groups);
		uint64_t size =
			up_to_a_page(merger, merger->target->all.data[items[i].function].size);
		group->size = up_to_a_page(merger, group->size + size);
		group->end = i + 1;
	}
	merger->gaps = calloc(merger->groups.size + 1, sizeof(*merger->gaps));
	merger->costs = calloc(merger->groups.size + 1, sizeof(*merger->costs));
	return merger->gaps && merger->costs;
}

/* Where pages begin is not known before the link. On average over all beginnings, a run pays for
 * its own bytes and for each gap between them, but for no gap more than a page. This adds what
 * @p run would pay for having @p moved at each of the count + 1 places around @p others. */
static void add_costs(const struct merger *merger, const struct group *others, size_t count,
		      const struct group *moved, size_t run)
{
	uint32_t *gaps = merger->gaps;
	gaps[0] = merger->page_size;
	for (size_t i = 0; i < count; i++)
		gaps[i + 1] = is_used_by(&others[i], run)
				      ? 0
				      : up_to_a_page(merger, gaps[i] + others[i].size);
	bool is_user = is_used_by(moved, run);
	uint32_t after = merger->page_size;
	for (size_t place = count;; place--) {
		uint32_t gap = gaps[place] + after;
		merger->costs[place] += (is_user ? gap : up_to_a_page(merger, gap + moved->size)) -
					up_to_a_page(merger, gap);
		if (!place)
			break;
		const struct group *next = &others[place - 1];
		after = is_used_by(next, run) ? 0 : up_to_a_page(merger, after + next->size);
	}
}

/* Move the group at @p from to the best place within @p reach, and say whether that is another.
 * It looks twice as far, since the costs at the edges of what it sees are too high. */
static bool relocate(struct merger *merger, size_t from, size_t reach)
{
	size_t first = from > 2 * reach ? from - 2 * reach : 0;
	size_t last = merger->groups.size - 1;
	size_t count = (from + 2 * reach < last ? from + 2 * reach : last) - first;
	struct group *others = merger->groups.data + first;
	size_t old = from - first, best = old;
	struct group moved = others[old];
	memmove(others + old, others + old + 1, (count - old) * sizeof(moved));

	memset(merger->costs, 0, (count + 1) * sizeof(*merger->costs));
	for (size_t run = 0; run < merger->run_count; run++)
		add_costs(merger, others, count, &moved, run);
	/* Nothing goes before the first group, so that every run starts at the front. */
	for (size_t place = old > reach ? old - reach : 1; place <= count && place <= old + reach;
	     place++)
		if (merger->costs[place] < merger->costs[best])
			best = place;

	memmove(others + best + 1, others + best, (count - best) * sizeof(moved));
	others[best] = moved;
	return best != old;
}

static void improve(struct merger *merger)
{
	struct group_vector *groups = &merger->groups;
	size_t reach = PASS_BUDGET / 4 / groups->size / merger->run_count;
	bool changed = reach >= MIN_REACH;
	for (uint32_t pass = 1; changed && pass <= MAX_PASSES && !ts_is_cancelled(); pass++) {
		changed = false;
		for (size_t i = 1; i < groups->size; i++) {
			while (groups->data[i].pass != pass) {
				groups->data[i].pass = pass;
				changed |= relocate(merger, i, reach);
			}
		}
	}
}

struct ts_error *ts_runs_merge(const struct ts_runs *runs, uint32_t page_size,
			       struct ts_u32_vector *order)
{
	if (!runs->function_count)
		return NULL;
	ts_cleanup(merger_deinit) struct merger merger = {
		.target = runs->target,
		.page_size = page_size,
		.run_count = runs->all.size,
		.words = (runs->all.size + WORD_BITS - 1) / WORD_BITS,
	};
	if (!collect_items(&merger, runs) || !form_groups(&merger) ||
	    !ts_u32_vector_reserve(order, merger.items.size))
		return &ts_enomem;
	improve(&merger);
	ts_vector_for_each (group, &merger.groups)
		for (uint32_t i = group->first; i < group->end; i++)
			order->data[order->size++] = merger.items.data[i].function;
	return ts_cancel_check();
}
