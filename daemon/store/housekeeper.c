#include "daemon/store/housekeeper.h"

#include <string.h>

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"

enum {
	MAX_QUEUED_BYTES = 32 << 20
};

/* Gathers a burst of writes into one tidying, and keeps it away from the job that follows them. */
#define TIDY_DELAY TS_SECOND

struct chore {
	struct chore *next;
	ts_chore_function *function;
	size_t size;
	_Alignas(int64_t) char argument[];
};

struct ts_housekeeper {
	struct ts_store *store;
	ts_tidy_function *tidy;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct chore *first, **last;
	size_t queued_bytes;
	int64_t tidy_at;
	bool stopping;
};

/* False once it is to stop. Without a chore, it is time to tidy. */
static bool wait_for_work(struct ts_housekeeper *housekeeper, struct chore **chore_ret)
{
	TS_HOLD(&housekeeper->lock);
	for (;;) {
		if (!housekeeper->stopping && ts_now() >= housekeeper->tidy_at) {
			housekeeper->tidy_at = INT64_MAX;
			return true;
		}
		struct chore *chore = housekeeper->first;
		if (chore) {
			if (!(housekeeper->first = chore->next))
				housekeeper->last = &housekeeper->first;
			housekeeper->queued_bytes -= sizeof(*chore) + chore->size;
			*chore_ret = chore;
			return true;
		}
		if (housekeeper->stopping)
			return false;
		struct timespec until = ts_timespec(housekeeper->tidy_at);
		pthread_cond_clockwait(&housekeeper->changed, &housekeeper->lock, CLOCK_MONOTONIC,
				       &until);
	}
}

static void *keep_house(void *argument)
{
	struct ts_housekeeper *housekeeper = argument;
	struct ts_store *store = housekeeper->store;
	for (struct chore *chore = NULL; wait_for_work(housekeeper, &chore); chore = NULL) {
		if (chore) {
			ts_log_error(chore->function(store, chore->argument));
			free(chore);
			ts_housekeeper_note_write(housekeeper);
		} else {
			ts_housekeeper_wake(housekeeper, housekeeper->tidy(store));
		}
	}
	return NULL;
}

struct ts_error *ts_housekeeper_create(struct ts_store *store, ts_tidy_function *tidy,
				       int64_t delay, struct ts_housekeeper **ret)
{
	struct ts_housekeeper *housekeeper = malloc(sizeof(*housekeeper));
	if (!housekeeper)
		return &ts_enomem;
	*housekeeper = (struct ts_housekeeper){ .store = store,
						.tidy = tidy,
						.lock = PTHREAD_MUTEX_INITIALIZER,
						.changed = PTHREAD_COND_INITIALIZER,
						.last = &housekeeper->first,
						.tidy_at = ts_now() + delay };
	/* Set first, because the thread finds it through the store. */
	*ret = housekeeper;
	int status = pthread_create(&housekeeper->thread, NULL, keep_house, housekeeper);
	if (!status)
		return NULL;
	free(ts_steal(*ret));
	return ts_error_errno(status, "cannot start a thread");
}

void ts_housekeeper_destroy(struct ts_housekeeper *housekeeper)
{
	if (!housekeeper)
		return;
	pthread_mutex_lock(&housekeeper->lock);
	housekeeper->stopping = true;
	pthread_cond_signal(&housekeeper->changed);
	pthread_mutex_unlock(&housekeeper->lock);
	pthread_join(housekeeper->thread, NULL);
	free(housekeeper);
}

void ts_housekeeper_defer(struct ts_housekeeper *housekeeper, ts_chore_function *function,
			  const void *argument, size_t size)
{
	ts_cleanup_free struct chore *chore = malloc(sizeof(*chore) + size);
	if (!chore)
		return;
	*chore = (struct chore){ .function = function, .size = size };
	memcpy(chore->argument, argument, size);

	TS_HOLD(&housekeeper->lock);
	if (housekeeper->queued_bytes > MAX_QUEUED_BYTES)
		return;
	housekeeper->queued_bytes += sizeof(*chore) + size;
	*housekeeper->last = chore;
	housekeeper->last = &ts_steal(chore)->next;
	pthread_cond_signal(&housekeeper->changed);
}

void ts_housekeeper_wake(struct ts_housekeeper *housekeeper, int64_t delay)
{
	TS_HOLD(&housekeeper->lock);
	if (housekeeper->tidy_at > ts_now() + delay)
		housekeeper->tidy_at = ts_now() + delay;
	pthread_cond_signal(&housekeeper->changed);
}

void ts_housekeeper_note_write(struct ts_housekeeper *housekeeper)
{
	ts_housekeeper_wake(housekeeper, TIDY_DELAY);
}

int64_t ts_interval_for(int64_t lifetime, int64_t longest)
{
	if (!lifetime || lifetime / 10 > longest)
		return longest;
	return lifetime / 10 > TIDY_DELAY ? lifetime / 10 : TIDY_DELAY;
}
