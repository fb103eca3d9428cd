#include "common/lru.h"

#include "common/hash.h"

void ts_lru_deinit(struct ts_lru *cache)
{
	while (ts_lru_evict(cache))
		continue;
}

static struct ts_lru_entry **find(struct ts_lru *cache, const char *key)
{
	struct ts_lru_entry **link =
		&cache->buckets[ts_hash_bytes(key, strlen(key)) % TS_ARRAY_SIZE(cache->buckets)];
	while (*link && strcmp((*link)->key, key) != 0)
		link = &(*link)->next_in_bucket;
	return link;
}

static void leave_order(struct ts_lru *cache, struct ts_lru_entry *entry)
{
	*(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
	*(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static struct ts_lru_entry *hold_as_newest(struct ts_lru *cache, struct ts_lru_entry *entry)
{
	entry->holders++;
	entry->newer = NULL;
	entry->older = cache->newest;
	*(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
	return cache->newest = entry;
}

struct ts_lru_entry *ts_lru_get(struct ts_lru *cache, const char *key)
{
	TS_HOLD(&cache->lock);
	struct ts_lru_entry *entry = *find(cache, key);
	if (!entry)
		return NULL;
	leave_order(cache, entry);
	return hold_as_newest(cache, entry);
}

static struct ts_lru_entry *add_or_get(struct ts_lru *cache, struct ts_lru_entry *entry)
{
	TS_HOLD(&cache->lock);
	struct ts_lru_entry **link = entry->key ? find(cache, entry->key) : NULL;
	if (link && *link) {
		leave_order(cache, *link);
		return hold_as_newest(cache, *link);
	}
	if ((entry->can_be_found = link))
		*link = entry;
	entry->cache = cache;
	cache->size += entry->size;
	cache->count++;
	return hold_as_newest(cache, entry);
}

struct ts_lru_entry *ts_lru_add(struct ts_lru *cache, struct ts_lru_entry *entry)
{
	struct ts_lru_entry *held = add_or_get(cache, entry);
	if (held != entry)
		entry->destroy(entry);
	return held;
}

struct ts_lru_entry *ts_lru_pick(struct ts_lru *cache,
				 uint64_t (*rank)(const struct ts_lru_entry *entry))
{
	TS_HOLD(&cache->lock);
	struct ts_lru_entry *best = NULL;
	uint64_t highest = 0;
	for (struct ts_lru_entry *entry = cache->oldest; entry; entry = entry->newer) {
		uint64_t own = entry->can_be_found ? rank(entry) : 0;
		if (own > highest) {
			best = entry;
			highest = own;
		}
	}
	if (best)
		best->holders++;
	return best;
}

static void hide(struct ts_lru *cache, struct ts_lru_entry *entry)
{
	if (entry->can_be_found)
		*find(cache, entry->key) = entry->next_in_bucket;
	entry->can_be_found = false;
}

/* Unlocks the cache, and then destroys @p entry unless it is NULL. */
static bool unlock_and_destroy(struct ts_lru *cache, struct ts_lru_entry *entry)
{
	if (entry) {
		hide(cache, entry);
		leave_order(cache, entry);
		cache->size -= entry->size;
		cache->count--;
	}
	pthread_mutex_unlock(&cache->lock);
	if (!entry)
		return false;
	entry->destroy(entry);
	return true;
}

static void let_go(struct ts_lru_entry *entry, bool removes)
{
	if (!entry)
		return;
	struct ts_lru *cache = entry->cache;
	pthread_mutex_lock(&cache->lock);
	if (removes)
		hide(cache, entry);
	bool stays = --entry->holders || (entry->can_be_found && !entry->is_transient);
	unlock_and_destroy(cache, stays ? NULL : entry);
}

void ts_lru_release(struct ts_lru_entry *entry)
{
	let_go(entry, false);
}

void ts_lru_remove(struct ts_lru_entry *entry)
{
	let_go(entry, true);
}

bool ts_lru_resize(struct ts_lru_entry *entry, uint64_t size, uint64_t limit)
{
	struct ts_lru *cache = entry->cache;
	TS_HOLD(&cache->lock);
	uint64_t held = size;
	for (const struct ts_lru_entry *other = cache->newest; other; other = other->older)
		held += other != entry && other->holders ? other->size : 0;
	cache->size -= entry->size;
	entry->size = held > limit ? 0 : size;
	cache->size += entry->size;
	return held <= limit;
}

static struct ts_lru_entry *oldest_idle(const struct ts_lru *cache)
{
	struct ts_lru_entry *entry = cache->oldest;
	while (entry && entry->holders)
		entry = entry->newer;
	return entry;
}

bool ts_lru_evict(struct ts_lru *cache)
{
	pthread_mutex_lock(&cache->lock);
	return unlock_and_destroy(cache, oldest_idle(cache));
}

void ts_lru_trim(struct ts_lru *cache, uint64_t max_size, size_t max_count)
{
	bool is_over;
	do {
		pthread_mutex_lock(&cache->lock);
		is_over = cache->size > max_size || cache->count > max_count;
	} while (unlock_and_destroy(cache, is_over ? oldest_idle(cache) : NULL));
}
