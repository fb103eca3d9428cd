#include "daemon/resolve/memory_cache.h"

#include <stddef.h>

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "daemon/resolve/paged_image.h"

enum {
	BUCKET_COUNT = 1024,
	MAX_LOADED_INDEXES = 4096,
	MIN_HEADROOM = 10 << 20, /* What one large lookup takes. */
	MAX_HEADROOM = 64 << 20,
	/* Paging a smaller index would slow it down many times, to save less than a request takes.
	 */
	MIN_SHED_SIZE = 4 << 20
};
#define SHED_RETRY_INTERVAL (10 * TS_SECOND)
#define TOUCH_INTERVAL (10 * TS_SECOND)

struct entry {
	struct ts_loaded_index loaded; /* First, so that a pointer to it is one to the entry. */
	struct ts_paged_image image;
	struct ts_memory_cache *cache;
	struct ts_digest key;

	/* Under the cache's lock. */
	struct entry *next_in_bucket, *newer, *older;
	unsigned holders;
	bool listed;
	int64_t touched_at;
};

struct ts_memory_cache {
	struct ts_store *store;
	uint64_t limit;
	atomic_uint_fast64_t bytes;
	/* One thread at a time makes room, so that no two make the same. */
	pthread_mutex_t trim_lock;
	int64_t no_shedding_before;

	pthread_mutex_t lock;
	struct entry *buckets[BUCKET_COUNT], *newest, *oldest;
	atomic_size_t count;
};

static void entry_destroy(struct entry *entry)
{
	ts_index_destroy(entry->loaded.index);
	ts_paged_image_deinit(&entry->image);
	ts_stored_index_close(entry->loaded.stored);
	free(entry);
}

static struct entry **find(struct ts_memory_cache *cache, const struct ts_digest *key)
{
	struct entry **link = &cache->buckets[ts_hash_bytes(key, sizeof(*key)) % BUCKET_COUNT];
	while (*link && strcmp((*link)->key.text, key->text) != 0)
		link = &(*link)->next_in_bucket;
	return link;
}

static void leave_order(struct ts_memory_cache *cache, struct entry *entry)
{
	*(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
	*(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static void become_newest(struct ts_memory_cache *cache, struct entry *entry)
{
	entry->newer = NULL;
	entry->older = cache->newest;
	*(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
	cache->newest = entry;
}

static void unlist(struct ts_memory_cache *cache, struct entry *entry)
{
	*find(cache, &entry->key) = entry->next_in_bucket;
	leave_order(cache, entry);
	entry->listed = false;
	cache->count--;
}

static struct entry *take_oldest_idle(struct ts_memory_cache *cache)
{
	TS_HOLD(&cache->lock);
	struct entry *entry = cache->oldest;
	while (entry && entry->holders)
		entry = entry->newer;
	if (entry)
		unlist(cache, entry);
	return entry;
}

static struct entry *hold_largest(struct ts_memory_cache *cache)
{
	TS_HOLD(&cache->lock);
	struct entry *largest = cache->oldest;
	for (struct entry *entry = largest; entry; entry = entry->newer)
		if (entry->image.bytes > largest->image.bytes)
			largest = entry;
	if (!largest || largest->image.bytes < MIN_SHED_SIZE)
		return NULL;
	largest->holders++;
	return largest;
}

static void let_go(struct entry *entry)
{
	struct ts_memory_cache *cache = entry->cache;
	pthread_mutex_lock(&cache->lock);
	/* An idle index does not keep a scratch file. */
	if (!--entry->holders && entry->listed && entry->image.spilled)
		unlist(cache, entry);
	bool is_forgotten = !entry->holders && !entry->listed;
	pthread_mutex_unlock(&cache->lock);
	if (is_forgotten)
		entry_destroy(entry);
}

/* False if there is nothing more to gain. */
static bool shed_largest(struct ts_memory_cache *cache)
{
	struct entry *entry = ts_now() < cache->no_shedding_before ? NULL : hold_largest(cache);
	if (!entry)
		return false;
	struct ts_error *err = ts_paged_image_shed(&entry->image);
	let_go(entry);
	/* With a full disk, too much memory is better than no answer. */
	if (err)
		cache->no_shedding_before = ts_now() + SHED_RETRY_INTERVAL;
	ts_log_error(err);
	return true;
}

static bool is_over_limit(const struct ts_memory_cache *cache)
{
	return cache->bytes > cache->limit || cache->count > MAX_LOADED_INDEXES;
}

/* Whoever adds to the memory @p waits for room. The others leave it to the thread that is at it. */
static void trim(struct ts_memory_cache *cache, bool waits)
{
	if (!is_over_limit(cache) ||
	    (waits ? pthread_mutex_lock : pthread_mutex_trylock)(&cache->trim_lock))
		return;
	while (is_over_limit(cache)) {
		struct entry *idle = take_oldest_idle(cache);
		if (idle)
			entry_destroy(idle);
		else if (cache->bytes <= cache->limit || !shed_largest(cache))
			break;
	}
	pthread_mutex_unlock(&cache->trim_lock);
}

static struct ts_error *discard_if_damaged(struct entry *entry, struct ts_error *err)
{
	if (err && err->code == TS_ERROR_DAMAGED)
		ts_log_error(ts_stored_index_discard(entry->loaded.stored));
	return err;
}

static struct ts_error *load_block(struct ts_index_image *view, size_t block)
{
	struct entry *entry = (struct entry *)((char *)view - offsetof(struct entry, image.view));
	struct ts_error *err = ts_paged_image_load(&entry->image, block);
	trim(entry->cache, true);
	return discard_if_damaged(entry, err);
}

static struct ts_error *map_image(struct entry *entry)
{
	struct ts_error *err =
		ts_paged_image_init(&entry->image, entry->loaded.stored, &entry->cache->bytes);
	entry->image.view.load = load_block;
	return err ? err : ts_index_create(&entry->image.view, &entry->loaded.index);
}

/* False if another thread has listed the same index meanwhile. */
static bool list(struct ts_memory_cache *cache, struct entry *entry)
{
	TS_HOLD(&cache->lock);
	struct entry **link = find(cache, &entry->key);
	if (*link)
		return false;
	*link = entry;
	become_newest(cache, entry);
	entry->listed = true;
	cache->count++;
	return true;
}

static struct ts_error *load(struct ts_memory_cache *cache, const struct ts_digest *key,
			     struct entry **ret)
{
	struct entry *entry = malloc(sizeof(*entry));
	if (!entry)
		return &ts_enomem;
	*entry =
		(struct entry){ .cache = cache, .key = *key, .holders = 1, .touched_at = ts_now() };
	struct ts_error *err = ts_indexes_open(cache->store, key->text, &entry->loaded.stored);
	if (!err && entry->loaded.stored)
		err = discard_if_damaged(entry, map_image(entry));
	if (err || !entry->loaded.stored) {
		entry_destroy(entry);
		return err;
	}
	ts_stored_index_touch(entry->loaded.stored);
	*ret = entry;
	return NULL;
}

static struct entry *hold_listed(struct ts_memory_cache *cache, const struct ts_digest *key)
{
	TS_HOLD(&cache->lock);
	struct entry *entry = *find(cache, key);
	if (!entry)
		return NULL;
	if (!ts_stored_index_pin(entry->loaded.stored)) {
		unlist(cache, entry);
		if (!entry->holders)
			entry_destroy(entry);
		return NULL;
	}
	entry->holders++;
	leave_order(cache, entry);
	become_newest(cache, entry);
	int64_t now = ts_now();
	if (now - entry->touched_at > TOUCH_INTERVAL) {
		entry->touched_at = now;
		ts_stored_index_touch(entry->loaded.stored);
	}
	return entry;
}

struct ts_error *ts_memory_cache_acquire(struct ts_memory_cache *cache, const struct ts_digest *key,
					 struct ts_loaded_index **ret)
{
	struct entry *entry;
	*ret = NULL;
	while (!(entry = hold_listed(cache, key))) {
		struct ts_error *err = load(cache, key, &entry);
		if (err || !entry)
			return err;
		if (list(cache, entry))
			break;
		ts_loaded_index_release(&entry->loaded);
	}
	*ret = &entry->loaded;
	return NULL;
}

void ts_loaded_index_release(struct ts_loaded_index *loaded)
{
	if (!loaded)
		return;
	struct entry *entry = (struct entry *)loaded;
	struct ts_memory_cache *cache = entry->cache;
	ts_stored_index_unpin(loaded->stored);
	let_go(entry);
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

struct ts_error *ts_memory_cache_create(struct ts_store *store, uint64_t limit,
					struct ts_memory_cache **ret)
{
	struct ts_memory_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return &ts_enomem;
	cache->store = store;
	cache->limit = limit - headroom(limit);
	pthread_mutex_init(&cache->lock, NULL);
	pthread_mutex_init(&cache->trim_lock, NULL);
	*ret = cache;
	return NULL;
}

void ts_memory_cache_destroy(struct ts_memory_cache *cache)
{
	if (!cache)
		return;
	for (struct entry *entry = cache->newest, *older; entry; entry = older) {
		older = entry->older;
		entry_destroy(entry);
	}
	free(cache);
}

uint64_t ts_memory_cache_bytes(const struct ts_memory_cache *cache)
{
	return cache->bytes;
}
