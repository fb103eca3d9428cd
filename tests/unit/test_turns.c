#include <sched.h>
#include <stdatomic.h>

#include "daemon/resolve/turns.h"
#include "tests/unit/unit.h"

static struct ts_turns turns;

struct caller {
	struct ts_turn turn;
	pthread_t thread;
	atomic_bool has_slot;
};

static void *take(void *argument)
{
	struct caller *caller = argument;
	ts_turn_take(&caller->turn, &turns);
	caller->has_slot = true;
	return NULL;
}

/* Whether it got a slot at once. If not, it is in the line by now. */
static bool queue_up(struct caller *caller)
{
	size_t waiting = ts_turns_waiting(&turns);
	ck_assert(!pthread_create(&caller->thread, NULL, take, caller));
	while (!caller->has_slot && ts_turns_waiting(&turns) == waiting)
		sched_yield();
	return caller->has_slot;
}

static bool ask(struct caller *caller, const char *space, const char *key, bool is_small)
{
	*caller = (struct caller){ .turn = { .space = space, .key = key, .is_small = is_small } };
	return queue_up(caller);
}

/* Ends a turn, which must have been granted. */
static void finish(struct caller *caller)
{
	ck_assert_int_ne(caller->turn.state, TS_TURN_WAITING);
	pthread_join(caller->thread, NULL);
	ts_turn_end(&caller->turn);
}

TS_TEST(spaces_take_turns_in_one_slot)
{
	ts_turns_init(&turns, 1);
	struct caller a[3], b[2], c;
	ck_assert(ask(&a[0], "a", "1", true));
	ck_assert(!ask(&a[1], "a", "2", true) && !ask(&a[2], "a", "3", true));
	ck_assert(!ask(&b[0], "b", "4", false) && !ask(&b[1], "b", "5", true));
	ck_assert(!ask(&c, "c", "6", true));
	struct caller *order[] = { &a[0], &b[0], &c, &a[1], &b[1], &a[2] };
	for (size_t i = 0; i < TS_ARRAY_SIZE(order); i++) {
		ck_assert_uint_eq(ts_turns_waiting(&turns), TS_ARRAY_SIZE(order) - 1 - i);
		finish(order[i]);
	}
}

TS_TEST(the_last_slot_is_for_the_small_work_of_a_space_that_has_none)
{
	ts_turns_init(&turns, 3);
	struct caller a[3], large, small;
	ck_assert(ask(&a[0], "a", "1", true) && ask(&a[1], "a", "2", true));
	ck_assert(!ask(&a[2], "a", "3", true));
	ck_assert(!ask(&large, "b", "4", false));
	ck_assert(ask(&small, "c", "5", true));
	finish(&small);
	ck_assert_uint_eq(ts_turns_waiting(&turns), 2);
	finish(&a[0]);
	ck_assert_int_eq(a[2].turn.state, TS_TURN_WAITING);
	finish(&large);
	finish(&a[2]);
	finish(&a[1]);
}

TS_TEST(one_key_is_never_worked_on_twice_at_once)
{
	ts_turns_init(&turns, 8);
	struct caller a, b;
	ck_assert(ask(&a, "a", "same", true));
	ck_assert(!ask(&b, "b", "same", true));
	finish(&a);
	finish(&b);
}

static bool ask_for_memory(struct caller *caller, const char *key, uint64_t memory)
{
	*caller = (struct caller){ .turn = { .space = "a", .key = key, .memory = memory } };
	return queue_up(caller);
}

TS_TEST(large_work_waits_for_memory_and_only_small_work_passes_it)
{
	ts_turns_init(&turns, 8);
	turns.memory_limit = 10;
	struct caller first, second, huge, later, small;
	ck_assert(ask_for_memory(&first, "1", 5) && ask_for_memory(&second, "2", 4));
	ck_assert(!ask_for_memory(&huge, "3", 50) && !ask_for_memory(&later, "4", 1));
	ck_assert(ask(&small, "a", "5", true));
	finish(&first);
	ck_assert_uint_eq(ts_turns_waiting(&turns), 2);
	finish(&second);
	ck_assert_uint_eq(ts_turns_waiting(&turns), 1);
	finish(&huge);
	finish(&later);
	finish(&small);
}
