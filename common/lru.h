/** @file
 * A bounded cache in memory, from which the least recently used entries go first. An entry that
 * somebody holds is never destroyed. Thread-safe. */
#ifndef TS_LRU_H
#define TS_LRU_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/lock.h"

/** The first member of whatever is cached. Its creator sets the first three members. */
struct ts_lru_entry {
	const char *key; /* Lives as long as the entry. If it is NULL, only its holders know it. */
	void (*destroy)(struct ts_lru_entry *entry); /* Called outside the cache's lock. */
	uint64_t size;
	/** A holder sets this to have it destroyed as soon as nobody holds it. */
	atomic_bool is_transient;

	struct ts_lru *cache;
	struct ts_lru_entry *next_in_bucket, *newer, *older;
	unsigned holders;
	bool can_be_found;
};

/** A zeroed one is empty. Its members are private, but anyone may read `count`. */
struct ts_lru {
	pthread_mutex_t lock;
	struct ts_lru_entry *buckets[1024], *newest, *oldest;
	uint64_t size;
	atomic_size_t count;
};

/** No entry may be held. */
void ts_lru_deinit(struct ts_lru *cache);

/** Hold the entry with that key, if there is one. */
struct ts_lru_entry *ts_lru_get(struct ts_lru *cache, const char *key);
/** Take @p entry over, and hold it. If its key is taken, destroy it and hold that one instead. */
struct ts_lru_entry *ts_lru_add(struct ts_lru *cache, struct ts_lru_entry *entry);
/** Hold the entry that @p rank, which runs under the lock, puts highest. NULL if all rank 0. */
struct ts_lru_entry *ts_lru_pick(struct ts_lru *cache,
				 uint64_t (*rank)(const struct ts_lru_entry *entry));
/** Let go of an entry. Accepts NULL. */
void ts_lru_release(struct ts_lru_entry *entry);
/** The same, and it can no longer be found. */
void ts_lru_remove(struct ts_lru_entry *entry);

/** Change the size of a held entry. If all held entries together would then be over @p limit, it
 * becomes 0 instead, and the result is false. */
bool ts_lru_resize(struct ts_lru_entry *entry, uint64_t size, uint64_t limit);
/** Destroy the oldest entry that nobody holds. False if there is none. */
bool ts_lru_evict(struct ts_lru *cache);
/** Evict until the cache is within both limits, or only held entries are left. */
void ts_lru_trim(struct ts_lru *cache, uint64_t max_size, size_t max_count);

#endif
