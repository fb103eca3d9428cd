#include <sched.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "common/fair_queue.h"
#include "tests/unit/unit.h"

static struct ts_fair_queue queue;

struct caller {
	struct ts_ticket ticket;
	pthread_t thread;
	atomic_bool has_slot;
};

static void *take(void *argument)
{
	struct caller *caller = argument;
	ts_fair_queue_wait(&queue, &caller->ticket);
	caller->has_slot = true;
	return NULL;
}

/* Whether it got a slot at once. If not, it is in the line by now. */
static bool queue_up(struct caller *caller)
{
	size_t waiting = ts_fair_queue_waiting(&queue);
	ck_assert(!pthread_create(&caller->thread, NULL, take, caller));
	while (!caller->has_slot && ts_fair_queue_waiting(&queue) == waiting)
		sched_yield();
	return caller->has_slot;
}

static bool ask(struct caller *caller, const char *name, const char *key, bool is_small)
{
	*caller = (struct caller){ .ticket = { .caller = name, .key = key, .is_small = is_small } };
	return queue_up(caller);
}

/* Releases a slot, which must have been granted. */
static void finish(struct caller *caller)
{
	ck_assert_int_ne(caller->ticket.state, TS_TICKET_WAITING);
	pthread_join(caller->thread, NULL);
	ts_ticket_release(&caller->ticket);
}

TS_TEST(callers_alternate_in_one_slot)
{
	ts_fair_queue_init(&queue, 1, TS_RESERVE_ONE);
	struct caller a[3], b[2], c;
	ck_assert(ask(&a[0], "a", "1", true));
	ck_assert(!ask(&a[1], "a", "2", true) && !ask(&a[2], "a", "3", true));
	ck_assert(!ask(&b[0], "b", "4", false) && !ask(&b[1], "b", "5", true));
	ck_assert(!ask(&c, "c", "6", true));
	struct caller *order[] = { &a[0], &b[0], &c, &a[1], &b[1], &a[2] };
	for (size_t i = 0; i < TS_ARRAY_SIZE(order); i++) {
		ck_assert_uint_eq(ts_fair_queue_waiting(&queue), TS_ARRAY_SIZE(order) - 1 - i);
		finish(order[i]);
	}
}

TS_TEST(the_last_slot_is_for_the_small_work_of_a_caller_who_has_none)
{
	ts_fair_queue_init(&queue, 3, TS_RESERVE_ONE);
	struct caller a[3], large, small;
	ck_assert(ask(&a[0], "a", "1", true) && ask(&a[1], "a", "2", true));
	ck_assert(!ask(&a[2], "a", "3", true));
	ck_assert(!ask(&large, "b", "4", false));
	ck_assert(ask(&small, "c", "5", true));
	finish(&small);
	ck_assert_uint_eq(ts_fair_queue_waiting(&queue), 2);
	finish(&a[0]);
	ck_assert_int_eq(a[2].ticket.state, TS_TICKET_WAITING);
	finish(&large);
	finish(&a[2]);
	finish(&a[1]);
}

TS_TEST(one_key_is_never_worked_on_twice_at_once)
{
	ts_fair_queue_init(&queue, 8, TS_RESERVE_ONE);
	struct caller a, b;
	ck_assert(ask(&a, "a", "same", true));
	ck_assert(!ask(&b, "b", "same", true));
	finish(&a);
	finish(&b);
}

static bool ask_for_memory(struct caller *caller, const char *key, uint64_t memory)
{
	*caller = (struct caller){ .ticket = { .caller = "a", .key = key, .memory = memory } };
	return queue_up(caller);
}

TS_TEST(large_work_waits_for_memory_and_only_small_work_passes_it)
{
	ts_fair_queue_init(&queue, 8, TS_RESERVE_ONE);
	queue.memory_limit = 10;
	struct caller first, second, huge, later, small;
	ck_assert(ask_for_memory(&first, "1", 5) && ask_for_memory(&second, "2", 4));
	ck_assert(!ask_for_memory(&huge, "3", 50) && !ask_for_memory(&later, "4", 1));
	ck_assert(ask(&small, "a", "5", true));
	finish(&first);
	ck_assert_uint_eq(ts_fair_queue_waiting(&queue), 2);
	finish(&second);
	ck_assert_uint_eq(ts_fair_queue_waiting(&queue), 1);
	finish(&huge);
	finish(&later);
	finish(&small);
}

TS_TEST(each_caller_gets_half_of_what_the_others_leave)
{
	ts_fair_queue_init(&queue, 16, TS_RESERVE_HALF);
	static const char *const names[] = { "a", "b", "c", "d", "e", "f" };
	const size_t expected[] = { 8, 4, 2, 1, 1, 0 };
	struct ts_ticket tickets[16 + 1];
	size_t used = 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++) {
		for (;; used++) {
			tickets[used] =
				(struct ts_ticket){ .caller = names[i], .deadline = ts_now() };
			if (!ts_fair_queue_wait(&queue, &tickets[used]))
				break;
		}
		ck_assert_uint_eq(ts_fair_queue_running(&queue, names[i]), expected[i]);
		ck_assert_uint_eq(ts_fair_queue_waiting(&queue), 0);
	}
	for (size_t i = 0; i < TS_ARRAY_SIZE(tickets); i++)
		ts_ticket_release(&tickets[i]);
	ck_assert_uint_eq(ts_fair_queue_running(&queue, NULL), 0);
}
