/** @file
 * Slows the answers to an address that keeps sending wrong tokens. Right tokens never come here,
 * so a guesser cannot lock out those who share its address. Thread-safe. */
#ifndef TS_GUESSES_H
#define TS_GUESSES_H

#include <pthread.h>
#include <stdbool.h>

#include "common/clock.h"

/** An address may send TS_FREE_GUESSES wrong tokens. Further answers wait for TS_GUESS_DELAY. Past
 * TS_MAX_HELD_GUESSES waiting answers, the reply is 429 and the connection is closed. */
enum {
	TS_FREE_GUESSES = 10,
	TS_MAX_HELD_GUESSES = 32,
	TS_GUESSER_SLOTS = 1024,
};
#define TS_GUESS_DELAY TS_SECOND
/** An address gets one free guess back in this time. */
#define TS_GUESS_INTERVAL (60 * TS_SECOND)

/** A zeroed one knows of no guess. */
struct ts_guesses {
	pthread_mutex_t lock;
	/* When all of an address's guesses are forgotten, by its hash. */
	int64_t forgotten_at[TS_GUESSER_SLOTS];
	atomic_uint held;
};

/** Count a wrong token from @p peer, and say whether it has used up its free guesses. */
bool ts_guesses_add(struct ts_guesses *guesses, const char *peer, int64_t now);
/** Sleep for TS_GUESS_DELAY. False, at once, if TS_MAX_HELD_GUESSES threads do so already. */
bool ts_guesses_hold(struct ts_guesses *guesses);

#endif
