/** @file
 * Shares a few slots among callers. The next free one goes to the space that holds the fewest, and
 * among those to the one that has waited longest. Of two or more slots, one is kept for the small
 * work of a space that holds none. Large work also waits until its memory fits beside that of the
 * others. Every function may be called from any thread. */
#ifndef TS_TURNS_H
#define TS_TURNS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/lock.h"

/** Members but the first are private. */
struct ts_turns {
	uint64_t memory_limit; /* May be set before the first turn. */
	pthread_mutex_t lock;
	size_t free_slots;
	bool spare_is_free;
	uint64_t clock;
	struct ts_turn *holding, *waiting;
};

enum ts_turn_state {
	TS_TURN_WAITING,
	TS_TURN_IN_SLOT,
	TS_TURN_IN_SPARE
};

struct ts_turn {
	const char *space;
	/** Turns with the same key, of any space, never hold a slot at once. */
	const char *key;
	bool is_small;
	uint64_t memory; /* What it expects to take. That of small work is not counted. */

	struct ts_turns *turns;
	struct ts_turn *next;
	pthread_cond_t granted;
	enum ts_turn_state state;
	uint64_t waiting_since;
};

void ts_turns_init(struct ts_turns *turns, size_t slots);
/** How many turns wait for a slot. */
size_t ts_turns_waiting(struct ts_turns *turns);

/** Wait for a slot. The caller has set the first four members of @p turn, and zeroed the rest. */
void ts_turn_take(struct ts_turn *turn, struct ts_turns *turns);
/** Give the slot up, if one was taken. */
void ts_turn_end(struct ts_turn *turn);

#endif
