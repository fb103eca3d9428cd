#include "daemon/http/guesses.h"

#include <string.h>

#include "common/hash.h"
#include "common/lock.h"

bool ts_guesses_add(struct ts_guesses *guesses, const char *peer, int64_t now)
{
	TS_HOLD(&guesses->lock);
	int64_t *forgotten_at =
		&guesses->forgotten_at[ts_hash_bytes(peer, strlen(peer)) % TS_GUESSER_SLOTS];
	if (*forgotten_at - now > (TS_FREE_GUESSES - 1) * TS_GUESS_INTERVAL)
		return true;
	*forgotten_at = (*forgotten_at > now ? *forgotten_at : now) + TS_GUESS_INTERVAL;
	return false;
}

bool ts_guesses_hold(struct ts_guesses *guesses)
{
	bool has_room = guesses->held++ < TS_MAX_HELD_GUESSES;
	struct timespec delay = ts_timespec(TS_GUESS_DELAY);
	if (has_room)
		nanosleep(&delay, NULL);
	guesses->held--;
	return has_room;
}
