#include "common/lru.h"
#include "tests/unit/unit.h"

static struct ts_lru cache;
static char destroyed[16]; /* The keys, in order. */

static void destroy(struct ts_lru_entry *entry)
{
	destroyed[strlen(destroyed)] = *(entry->key ? entry->key : "-");
	free(entry);
}

static struct ts_lru_entry *add(const char *key, uint64_t size)
{
	struct ts_lru_entry *entry = malloc(sizeof(*entry));
	*entry = (struct ts_lru_entry){ .key = key, .destroy = destroy, .size = size };
	return ts_lru_add(&cache, entry);
}

static void finish(const char *expected)
{
	ts_lru_deinit(&cache);
	ck_assert_str_eq(destroyed, expected);
	memset(destroyed, 0, sizeof(destroyed));
}

TS_TEST(the_least_recently_used_go_first_unless_they_are_held)
{
	struct ts_lru_entry *held = add("a", 10);
	ts_lru_release(add("b", 10));
	ts_lru_release(add("c", 10));
	ts_lru_release(add("d", 10));
	ts_lru_release(ts_lru_get(&cache, "b"));
	ts_lru_trim(&cache, 30, 10);
	ck_assert_str_eq(destroyed, "c");
	ts_lru_trim(&cache, 30, 2);
	ck_assert_str_eq(destroyed, "cd");
	ts_lru_trim(&cache, 0, 0);
	ck_assert_str_eq(destroyed, "cdb");
	ts_lru_release(held);
	finish("cdba");
}

TS_TEST(a_removed_entry_lasts_until_its_last_holder_lets_go)
{
	struct ts_lru_entry *first = add("a", 1), *same = add("a", 1);
	ck_assert(first == same);
	ts_lru_remove(same);
	ck_assert(!ts_lru_get(&cache, "a"));
	ts_lru_release(add("a", 1));
	ck_assert_str_eq(destroyed, "a");
	ts_lru_release(first);
	ck_assert_str_eq(destroyed, "aa");
	ts_lru_release(add(NULL, 1));
	struct ts_lru_entry *transient = add("t", 1);
	transient->is_transient = true;
	ts_lru_release(transient);
	finish("aa-ta");
}

TS_TEST(only_held_entries_stand_in_the_way_of_growth)
{
	ts_lru_release(add("a", 90));
	struct ts_lru_entry *one = add("b", 60), *other = add("c", 10);
	ck_assert(ts_lru_resize(other, 40, 100));
	ck_assert(!ts_lru_resize(other, 41, 100));
	ck_assert(ts_lru_resize(one, 100, 100));
	ts_lru_release(one);
	ts_lru_release(other);
	finish("abc");
}
