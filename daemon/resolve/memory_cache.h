/** @file
 * The indexes in memory, shared by all threads. An index takes memory only for the blocks that
 * were read. Over the limit, the least recently used indexes that no request holds are unloaded,
 * and then the largest of those in use move to scratch files. */
#ifndef TS_MEMORY_CACHE_H
#define TS_MEMORY_CACHE_H

#include "common/lru.h"
#include "daemon/index/index.h"
#include "daemon/store/indexes.h"

struct ts_memory_cache {
	struct ts_store *store;
	struct ts_lru indexes; /* The owner ends the cache with ts_lru_deinit() of this. */
	uint64_t limit;
	atomic_uint_fast64_t bytes; /* The images count them, as their blocks come and go. */
	/* One thread at a time makes room, so that no two make the same. */
	pthread_mutex_t trim_lock;
	int64_t no_shedding_before;
};

struct ts_loaded_index {
	struct ts_index *index;
	struct ts_stored_index *stored;
};

void ts_memory_cache_init(struct ts_memory_cache *cache, struct ts_store *store, uint64_t limit);

/** Hold the index with that key. Sets @p ret to NULL if none is stored. An index that turns out to
 * be damaged, now or at a later read, leaves the store. */
ts_must_check struct ts_error *ts_memory_cache_acquire(struct ts_memory_cache *cache,
						       const struct ts_digest *key,
						       struct ts_loaded_index **ret);
/** Accepts NULL. */
void ts_loaded_index_release(struct ts_loaded_index *loaded);

#endif
