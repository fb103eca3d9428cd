#include "daemon/resolve/turns.h"

#include "daemon/store/spaces.h"
#include <string.h>

void ts_turns_init(struct ts_turns *turns, size_t slots)
{
	*turns = (struct ts_turns){ .memory_limit = UINT64_MAX,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .free_slots = slots > 1 ? slots - 1 : 1,
				    .spare_is_free = slots > 1 };
}

size_t ts_turns_waiting(struct ts_turns *turns)
{
	TS_HOLD(&turns->lock);
	size_t count = 0;
	for (const struct ts_turn *turn = turns->waiting; turn; turn = turn->next)
		count++;
	return count;
}

/* How many slots the space of @p turn holds, or SIZE_MAX while its key is in one. */
static size_t claim_against(const struct ts_turns *turns, const struct ts_turn *turn)
{
	size_t held = 0;
	for (const struct ts_turn *holder = turns->holding; holder; holder = holder->next) {
		if (strcmp(holder->key, turn->key) == 0)
			return SIZE_MAX;
		held += ts_spaces_share_limits(holder->space, turn->space);
	}
	return held;
}

/* One that needs more than the limit runs by itself. */
static bool fits_in_memory(const struct ts_turns *turns, const struct ts_turn *turn)
{
	uint64_t taken = 0;
	for (const struct ts_turn *holder = turns->holding; holder; holder = holder->next)
		taken += holder->is_small ? 0 : holder->memory;
	return turn->is_small || !taken || taken + turn->memory <= turns->memory_limit;
}

/* The link to the turn that deserves a slot most, of those whose space holds fewer than @p fewest.
 * NULL if there is none. */
static struct ts_turn **choose(struct ts_turns *turns, bool only_small, size_t fewest)
{
	struct ts_turn **best = NULL;
	for (struct ts_turn **link = &turns->waiting; *link; link = &(*link)->next) {
		if (only_small && !(*link)->is_small)
			continue;
		size_t held = claim_against(turns, *link);
		if (held < fewest ||
		    (best && held == fewest && (*link)->waiting_since < (*best)->waiting_since)) {
			best = link;
			fewest = held;
		}
	}
	return best;
}

/* While the next waits for memory, only small work may pass it, so it cannot starve. */
static struct ts_turn **choose_for_slot(struct ts_turns *turns)
{
	struct ts_turn **next = choose(turns, false, SIZE_MAX);
	return !next || fits_in_memory(turns, *next) ? next : choose(turns, true, SIZE_MAX);
}

static void grant(struct ts_turns *turns, struct ts_turn **link, enum ts_turn_state state)
{
	struct ts_turn *turn = *link;
	*link = turn->next;
	turn->next = turns->holding;
	turns->holding = turn;
	turn->state = state;
	pthread_cond_signal(&turn->granted);
}

static void grant_free_slots(struct ts_turns *turns)
{
	struct ts_turn **link;
	for (; turns->free_slots && (link = choose_for_slot(turns)); turns->free_slots--)
		grant(turns, link, TS_TURN_IN_SLOT);
	if (turns->spare_is_free && (link = choose(turns, true, 1))) {
		turns->spare_is_free = false;
		grant(turns, link, TS_TURN_IN_SPARE);
	}
}

void ts_turn_take(struct ts_turn *turn, struct ts_turns *turns)
{
	turn->turns = turns;
	pthread_cond_init(&turn->granted, NULL);
	TS_HOLD(&turns->lock);
	turn->waiting_since = turns->clock++;
	struct ts_turn **link = &turns->waiting;
	while (*link)
		link = &(*link)->next;
	*link = turn;
	grant_free_slots(turns);
	while (turn->state == TS_TURN_WAITING)
		pthread_cond_wait(&turn->granted, &turns->lock);
}

void ts_turn_end(struct ts_turn *turn)
{
	struct ts_turns *turns = turn->turns;
	if (!turns)
		return;
	TS_HOLD(&turns->lock);
	struct ts_turn **link = &turns->holding;
	while (*link != turn)
		link = &(*link)->next;
	*link = turn->next;
	pthread_cond_destroy(&turn->granted);
	if (turn->state == TS_TURN_IN_SPARE)
		turns->spare_is_free = true;
	else
		turns->free_slots++;

	/* The space has been served, and goes to the back of the line. */
	for (struct ts_turn *other = turns->waiting; other; other = other->next)
		if (ts_spaces_share_limits(other->space, turn->space))
			other->waiting_since = turns->clock++;
	grant_free_slots(turns);
}
