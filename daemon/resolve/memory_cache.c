#include "daemon/resolve/memory_cache.h"

#include <stddef.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/lru.h"
#include "daemon/resolve/paged_image.h"

enum {
	MAX_LOADED_INDEXES = 4096,
	MIN_HEADROOM = 10 << 20, /* What one large lookup takes. */
	MAX_HEADROOM = 64 << 20,
	/* Paging a smaller index would slow it down many times, to save less than a request takes.
	 */
	MIN_SHED_SIZE = 4 << 20
};
#define SHED_RETRY_INTERVAL (10 * TS_SECOND)
#define TOUCH_INTERVAL (10 * TS_SECOND)

struct cached_index {
	struct ts_lru_entry base;
	struct ts_loaded_index loaded;
	struct ts_paged_image image;
	struct ts_memory_cache *cache;
	struct ts_digest key;
	_Atomic int64_t touched_at;
};

static void destroy(struct ts_lru_entry *base)
{
	struct cached_index *entry = (struct cached_index *)base;
	ts_index_destroy(entry->loaded.index);
	ts_paged_image_deinit(&entry->image);
	ts_stored_index_close(entry->loaded.stored);
	free(entry);
}

static uint64_t sheddable_bytes(const struct ts_lru_entry *base)
{
	uint64_t bytes = ((const struct cached_index *)base)->image.bytes;
	return bytes < MIN_SHED_SIZE ? 0 : bytes;
}

/* False if there is nothing more to gain. */
static bool shed_largest(struct ts_memory_cache *cache)
{
	if (ts_now() < cache->no_shedding_before)
		return false;
	struct cached_index *entry =
		(struct cached_index *)ts_lru_pick(&cache->indexes, sheddable_bytes);
	if (!entry)
		return false;
	struct ts_error *err = ts_paged_image_shed(&entry->image);
	/* An idle index does not keep a scratch file. */
	entry->base.is_transient = entry->image.spilled;
	ts_lru_release(&entry->base);
	/* With a full disk, too much memory is better than no answer. */
	if (err)
		cache->no_shedding_before = ts_now() + SHED_RETRY_INTERVAL;
	ts_log_error(err);
	return true;
}

static bool is_over_limit(const struct ts_memory_cache *cache)
{
	return cache->bytes > cache->limit || cache->indexes.count > MAX_LOADED_INDEXES;
}

/* Whoever adds to the memory @p waits for room. The others leave it to the thread that is at it. */
static void trim(struct ts_memory_cache *cache, bool waits)
{
	if (!is_over_limit(cache) ||
	    (waits ? pthread_mutex_lock : pthread_mutex_trylock)(&cache->trim_lock))
		return;
	while (is_over_limit(cache))
		if (!ts_lru_evict(&cache->indexes) &&
		    (cache->bytes <= cache->limit || !shed_largest(cache)))
			break;
	pthread_mutex_unlock(&cache->trim_lock);
}

static struct ts_error *discard_if_damaged(struct cached_index *entry, struct ts_error *err)
{
	if (err && err->code == TS_ERROR_DAMAGED)
		ts_log_error(ts_stored_index_discard(entry->loaded.stored));
	return err;
}

static struct ts_error *load_block(struct ts_index_image *view, size_t block)
{
	struct cached_index *entry =
		(struct cached_index *)((char *)view - offsetof(struct cached_index, image.view));
	struct ts_error *err = ts_paged_image_load(&entry->image, block);
	trim(entry->cache, true);
	return discard_if_damaged(entry, err);
}

static struct ts_error *map_image(struct cached_index *entry)
{
	struct ts_error *err =
		ts_paged_image_init(&entry->image, entry->loaded.stored, &entry->cache->bytes);
	entry->image.view.load = load_block;
	return err ? err : ts_index_create(&entry->image.view, &entry->loaded.index);
}

/* Sets @p ret to NULL if no index is stored. */
static struct ts_error *load(struct ts_memory_cache *cache, const struct ts_digest *key,
			     struct cached_index **ret)
{
	*ret = NULL;
	struct cached_index *entry = malloc(sizeof(*entry));
	if (!entry)
		return &ts_enomem;
	*entry = (struct cached_index){ .base = { .key = entry->key.text, .destroy = destroy },
					.cache = cache,
					.key = *key,
					.touched_at = ts_now() };
	struct ts_error *err = ts_indexes_open(cache->store, key->text, &entry->loaded.stored);
	if (!err && entry->loaded.stored)
		err = discard_if_damaged(entry, map_image(entry));
	if (err || !entry->loaded.stored) {
		destroy(&entry->base);
		return err;
	}
	ts_stored_index_touch(entry->loaded.stored);
	*ret = entry;
	return NULL;
}

/* Pins a held entry, or drops it if its index has left the store. */
static bool pin(struct cached_index *entry)
{
	if (!ts_stored_index_pin(entry->loaded.stored)) {
		ts_lru_remove(&entry->base);
		return false;
	}
	int64_t now = ts_now();
	if (now - entry->touched_at > TOUCH_INTERVAL) {
		entry->touched_at = now;
		ts_stored_index_touch(entry->loaded.stored);
	}
	return true;
}

struct ts_error *ts_memory_cache_acquire(struct ts_memory_cache *cache, const struct ts_digest *key,
					 struct ts_loaded_index **ret)
{
	struct cached_index *entry;
	*ret = NULL;
	do {
		struct ts_lru_entry *held = ts_lru_get(&cache->indexes, key->text);
		if (!held) {
			struct ts_error *err = load(cache, key, &entry);
			if (err || !entry)
				return err;
			/* It is pinned already, but another thread's copy may have come first. */
			struct ts_lru_entry *own = &entry->base;
			if ((held = ts_lru_add(&cache->indexes, own)) == own)
				break;
		}
		entry = (struct cached_index *)held;
	} while (!pin(entry));
	*ret = &entry->loaded;
	return NULL;
}

void ts_loaded_index_release(struct ts_loaded_index *loaded)
{
	if (!loaded)
		return;
	struct cached_index *entry =
		(struct cached_index *)((char *)loaded - offsetof(struct cached_index, loaded));
	struct ts_memory_cache *cache = entry->cache;
	ts_stored_index_unpin(loaded->stored);
	ts_lru_release(&entry->base);
	trim(cache, false);
}

/* Requests' buffers and SQLite's pages are not counted, so they get a share of their own. */
static uint64_t headroom(uint64_t limit)
{
	uint64_t quarter = limit / 4;
	if (quarter < MIN_HEADROOM)
		return 3 * quarter < MIN_HEADROOM ? 3 * quarter : MIN_HEADROOM;
	return quarter < MAX_HEADROOM ? quarter : MAX_HEADROOM;
}

void ts_memory_cache_init(struct ts_memory_cache *cache, struct ts_store *store, uint64_t limit)
{
	*cache = (struct ts_memory_cache){ .store = store,
					   .limit = limit - headroom(limit),
					   .trim_lock = PTHREAD_MUTEX_INITIALIZER };
}
