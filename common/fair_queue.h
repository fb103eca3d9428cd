/** @file
 * A fair queue for a few slots, such as long jobs or runs of the indexer. The next free slot goes
 * to the caller who holds the fewest, and among those to the one who has waited longest.
 * Thread-safe. */
#ifndef TS_FAIR_QUEUE_H
#define TS_FAIR_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/lock.h"

/** What a busy caller must leave free for a newcomer. */
enum ts_reserve {
	/** Of two or more slots, one: for the small work of a caller who holds none. */
	TS_RESERVE_ONE,
	/** Half of the slots that the others leave. */
	TS_RESERVE_HALF,
};

/** Members but the first are private. */
struct ts_fair_queue {
	uint64_t
		memory_limit; /* For all large work together. May be set before the first ticket. */
	pthread_mutex_t lock;
	enum ts_reserve reserve;
	size_t free_slots;
	bool spare_is_free;
	struct ts_ticket *running, *waiting;
};

enum ts_ticket_state {
	TS_TICKET_WAITING,
	TS_TICKET_IN_SLOT,
	TS_TICKET_IN_SPARE
};

/** A place in the queue, and then a slot. The strings are borrowed. */
struct ts_ticket {
	const char *caller;
	/** Tickets with the same key, of any caller, never hold a slot at once. May be NULL. */
	const char *key;
	bool is_small;
	uint64_t memory; /* What it expects to take. That of small work is not counted. */
	/** If set, the wait ends then (by ts_now()), or when the thread's client hangs up, or when
	 * the caller's tickets have not moved for 10 seconds. */
	int64_t deadline;

	/* Private, and zero at first. */
	struct ts_fair_queue *queue;
	struct ts_ticket *next;
	pthread_cond_t granted;
	enum ts_ticket_state state;
	int64_t waiting_since;
};

void ts_fair_queue_init(struct ts_fair_queue *queue, size_t slots, enum ts_reserve reserve);
/** How many slots @p caller holds, or with NULL, all callers. */
size_t ts_fair_queue_running(struct ts_fair_queue *queue, const char *caller);
size_t ts_fair_queue_waiting(struct ts_fair_queue *queue);

/** Wait for a slot. Only a ticket with a deadline can fail to get one. */
bool ts_fair_queue_wait(struct ts_fair_queue *queue, struct ts_ticket *ticket);
/** Give the slot up, if the ticket holds one. */
void ts_ticket_release(struct ts_ticket *ticket);

#endif
