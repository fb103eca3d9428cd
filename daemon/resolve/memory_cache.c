#include "daemon/resolve/memory_cache.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"

enum {
	BUCKET_COUNT = 1024,
	BLOCK_LOCK_COUNT = 64,
	MAX_LOADED_INDEXES = 4096,
	MAX_HEADROOM = 64 << 20
};
#define MAX_IMAGE_SIZE (UINT64_C(64) << 30)
#define TOUCH_INTERVAL (10 * TS_SECOND)

struct entry {
	struct ts_loaded_index loaded; /* First, so that a pointer to it is one to the entry. */
	struct ts_index_image image;
	struct ts_memory_cache *cache;
	struct ts_digest key;
	unsigned char *memory;
	atomic_bool *block_flags;
	atomic_uint_fast64_t bytes;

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
	pthread_mutex_t lock, block_locks[BLOCK_LOCK_COUNT];
	struct entry *buckets[BUCKET_COUNT], *newest, *oldest;
	size_t count;
};

static void entry_destroy(struct entry *entry)
{
	ts_index_destroy(entry->loaded.index);
	ts_stored_index_close(entry->loaded.stored);
	if (entry->memory)
		munmap(entry->memory, entry->image.size);
	free(entry->block_flags);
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

static struct entry *take_surplus(struct ts_memory_cache *cache)
{
	TS_HOLD(&cache->lock);
	if (cache->bytes <= cache->limit && cache->count <= MAX_LOADED_INDEXES)
		return NULL;
	struct entry *entry = cache->oldest;
	while (entry && entry->holders)
		entry = entry->newer;
	if (entry) {
		unlist(cache, entry);
		cache->bytes -= entry->bytes;
	}
	return entry;
}

static void trim(struct ts_memory_cache *cache)
{
	for (struct entry *entry; (entry = take_surplus(cache));)
		entry_destroy(entry);
}

static struct ts_error *discard_if_damaged(struct entry *entry, struct ts_error *err)
{
	if (err && err->code == TS_ERROR_DAMAGED)
		ts_log_error(ts_stored_index_discard(entry->loaded.stored));
	return err;
}

static struct ts_error *load_block(struct ts_index_image *image, size_t block)
{
	struct entry *entry = (struct entry *)((char *)image - offsetof(struct entry, image));
	struct ts_memory_cache *cache = entry->cache;
	TS_HOLD(&cache->block_locks[(block + entry->loaded.stored->generation) % BLOCK_LOCK_COUNT]);
	if (entry->block_flags[block])
		return NULL;
	uint64_t start = (uint64_t)block * TS_INDEX_BLOCK_SIZE;
	size_t size = image->size - start < TS_INDEX_BLOCK_SIZE ? image->size - start
								: TS_INDEX_BLOCK_SIZE;
#ifdef MADV_POPULATE_WRITE
	/* One call in place of a fault for each page. */
	madvise(entry->memory + start, size, MADV_POPULATE_WRITE);
#endif
	struct ts_error *err =
		ts_stored_index_read(entry->loaded.stored, block, entry->memory + start, size);
	if (err)
		return discard_if_damaged(entry, err);
	entry->block_flags[block] = true;
	entry->bytes += size;
	cache->bytes += size;
	trim(cache);
	return NULL;
}

static struct ts_error *map_image(struct entry *entry)
{
	uint64_t size = entry->loaded.stored->image_size;
	if (!size || size > MAX_IMAGE_SIZE)
		return ts_error_format(TS_ERROR_DAMAGED, "the size of an index is damaged");
	entry->block_flags = calloc(size / TS_INDEX_BLOCK_SIZE + 1, sizeof(*entry->block_flags));
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return ts_error_errno(errno, "cannot reserve memory for an index");
	/* A huge page would hold 32 blocks of which only one is counted. */
	madvise(memory, size, MADV_NOHUGEPAGE);
	entry->memory = memory;
	entry->image = (struct ts_index_image){ memory, size, entry->block_flags, load_block };
	return entry->block_flags ? ts_index_create(&entry->image, &entry->loaded.index)
				  : &ts_enomem;
}

/* Lists a held entry. Of two that were loaded at once, one lives only while it is held. */
static void list(struct ts_memory_cache *cache, struct entry *entry)
{
	TS_HOLD(&cache->lock);
	struct entry **link = find(cache, &entry->key);
	if (*link)
		return;
	*link = entry;
	become_newest(cache, entry);
	entry->listed = true;
	cache->count++;
}

static struct ts_error *load(struct ts_memory_cache *cache, const struct ts_digest *key,
			     struct ts_loaded_index **ret)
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
		cache->bytes -= entry->bytes;
		entry_destroy(entry);
		return err;
	}
	ts_stored_index_touch(entry->loaded.stored);
	list(cache, entry);
	*ret = &entry->loaded;
	return NULL;
}

static void destroy_if_forgotten(struct entry *entry)
{
	if (entry->listed || entry->holders)
		return;
	entry->cache->bytes -= entry->bytes;
	entry_destroy(entry);
}

static struct entry *hold_listed(struct ts_memory_cache *cache, const struct ts_digest *key)
{
	TS_HOLD(&cache->lock);
	struct entry *entry = *find(cache, key);
	if (!entry)
		return NULL;
	if (!ts_stored_index_pin(entry->loaded.stored)) {
		unlist(cache, entry);
		destroy_if_forgotten(entry);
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
	struct entry *entry = hold_listed(cache, key);
	*ret = entry ? &entry->loaded : NULL;
	return entry ? NULL : load(cache, key, ret);
}

void ts_loaded_index_release(struct ts_loaded_index *loaded)
{
	if (!loaded)
		return;
	struct entry *entry = (struct entry *)loaded;
	struct ts_memory_cache *cache = entry->cache;
	ts_stored_index_unpin(loaded->stored);
	pthread_mutex_lock(&cache->lock);
	entry->holders--;
	destroy_if_forgotten(entry);
	pthread_mutex_unlock(&cache->lock);
	trim(cache);
}

struct ts_error *ts_memory_cache_create(struct ts_store *store, uint64_t limit,
					struct ts_memory_cache **ret)
{
	struct ts_memory_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return &ts_enomem;
	cache->store = store;
	/* Requests' buffers and SQLite's pages are not counted, so they get a share of their own.
	 */
	cache->limit = limit - (limit / 4 < MAX_HEADROOM ? limit / 4 : MAX_HEADROOM);
	pthread_mutex_init(&cache->lock, NULL);
	for (size_t i = 0; i < BLOCK_LOCK_COUNT; i++)
		pthread_mutex_init(&cache->block_locks[i], NULL);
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
