#include "common/fair_queue.h"

#include <string.h>

#include "common/cancel.h"
#include "common/clock.h"

#define MAX_STANDSTILL (10 * TS_SECOND)

void ts_fair_queue_init(struct ts_fair_queue *queue, size_t slots, enum ts_reserve reserve)
{
	bool has_spare = reserve == TS_RESERVE_ONE && slots > 1;
	*queue = (struct ts_fair_queue){ .memory_limit = UINT64_MAX,
					 .lock = PTHREAD_MUTEX_INITIALIZER,
					 .reserve = reserve,
					 .free_slots = slots - has_spare,
					 .spare_is_free = has_spare };
}

static size_t count_tickets(const struct ts_ticket *ticket, const char *caller)
{
	size_t count = 0;
	for (; ticket; ticket = ticket->next)
		count += !caller || strcmp(ticket->caller, caller) == 0;
	return count;
}

size_t ts_fair_queue_running(struct ts_fair_queue *queue, const char *caller)
{
	TS_HOLD(&queue->lock);
	return count_tickets(queue->running, caller);
}

size_t ts_fair_queue_waiting(struct ts_fair_queue *queue)
{
	TS_HOLD(&queue->lock);
	return count_tickets(queue->waiting, NULL);
}

/* The link that points to @p ticket, which is the list's end if that is NULL. */
static struct ts_ticket **link_to(struct ts_ticket **link, const struct ts_ticket *ticket)
{
	while (*link != ticket)
		link = &(*link)->next;
	return link;
}

static bool key_is_running(const struct ts_fair_queue *queue, const char *key)
{
	for (const struct ts_ticket *other = queue->running; key && other; other = other->next)
		if (other->key && strcmp(other->key, key) == 0)
			return true;
	return false;
}

/* One that needs more than the limit runs by itself. */
static bool fits_in_memory(const struct ts_fair_queue *queue, const struct ts_ticket *ticket)
{
	uint64_t taken = 0;
	for (const struct ts_ticket *other = queue->running; other; other = other->next)
		taken += other->is_small ? 0 : other->memory;
	return ticket->is_small || !taken || taken + ticket->memory <= queue->memory_limit;
}

/* The next in line, of the tickets whose caller holds fewer slots than @p fewest; or NULL. */
static struct ts_ticket *choose(const struct ts_fair_queue *queue, bool only_small, size_t fewest)
{
	struct ts_ticket *best = NULL;
	for (struct ts_ticket *ticket = queue->waiting; ticket; ticket = ticket->next) {
		if ((only_small && !ticket->is_small) || key_is_running(queue, ticket->key))
			continue;
		size_t held = count_tickets(queue->running, ticket->caller);
		if (held < fewest ||
		    (best && held == fewest && ticket->waiting_since < best->waiting_since)) {
			best = ticket;
			fewest = held;
		}
	}
	return best;
}

static struct ts_ticket *choose_for_slot(const struct ts_fair_queue *queue)
{
	/* Who holds as many as are free has half of what the others leave. */
	size_t most = queue->reserve == TS_RESERVE_HALF ? queue->free_slots : SIZE_MAX;
	struct ts_ticket *next = choose(queue, false, most);
	/* While the next waits for memory, only small work may pass it, so it cannot starve. */
	return !next || fits_in_memory(queue, next) ? next : choose(queue, true, most);
}

/* The caller has been served, so their other tickets go to the back of the line. */
static void send_to_back(struct ts_fair_queue *queue, const char *caller)
{
	int64_t now = ts_now();
	for (struct ts_ticket *ticket = queue->waiting; ticket; ticket = ticket->next)
		if (strcmp(ticket->caller, caller) == 0)
			ticket->waiting_since = now;
}

static void grant(struct ts_fair_queue *queue, struct ts_ticket *ticket, enum ts_ticket_state state)
{
	*link_to(&queue->waiting, ticket) = ticket->next;
	ticket->next = queue->running;
	queue->running = ticket;
	ticket->state = state;
	send_to_back(queue, ticket->caller);
	pthread_cond_signal(&ticket->granted);
}

static void grant_free_slots(struct ts_fair_queue *queue)
{
	struct ts_ticket *ticket;
	for (; queue->free_slots && (ticket = choose_for_slot(queue)); queue->free_slots--)
		grant(queue, ticket, TS_TICKET_IN_SLOT);
	if (queue->spare_is_free && (ticket = choose(queue, true, 1))) {
		queue->spare_is_free = false;
		grant(queue, ticket, TS_TICKET_IN_SPARE);
	}
}

/* False, without sleeping, once the ticket's time is up. */
static bool sleep_in_line(struct ts_fair_queue *queue, struct ts_ticket *ticket)
{
	if (!ticket->deadline)
		return !pthread_cond_wait(&ticket->granted, &queue->lock);
	int64_t end = ticket->waiting_since + MAX_STANDSTILL;
	if (end > ticket->deadline)
		end = ticket->deadline;
	if (ts_now() >= end || ts_is_cancelled())
		return false;
	struct timespec timeout = ts_timespec(ts_cancel_wake_time(end));
	pthread_cond_clockwait(&ticket->granted, &queue->lock, CLOCK_MONOTONIC, &timeout);
	return true;
}

bool ts_fair_queue_wait(struct ts_fair_queue *queue, struct ts_ticket *ticket)
{
	pthread_cond_init(&ticket->granted, NULL);
	TS_HOLD(&queue->lock);
	ticket->waiting_since = ts_now();
	*link_to(&queue->waiting, NULL) = ticket;
	grant_free_slots(queue);
	while (ticket->state == TS_TICKET_WAITING && sleep_in_line(queue, ticket))
		continue;
	pthread_cond_destroy(&ticket->granted);
	if (ticket->state != TS_TICKET_WAITING) {
		ticket->queue = queue;
		return true;
	}
	*link_to(&queue->waiting, ticket) = ticket->next;
	grant_free_slots(queue);
	return false;
}

void ts_ticket_release(struct ts_ticket *ticket)
{
	struct ts_fair_queue *queue = ts_steal(ticket->queue);
	if (!queue)
		return;
	TS_HOLD(&queue->lock);
	*link_to(&queue->running, ticket) = ticket->next;
	if (ticket->state == TS_TICKET_IN_SPARE)
		queue->spare_is_free = true;
	else
		queue->free_slots++;
	send_to_back(queue, ticket->caller);
	grant_free_slots(queue);
}
