#include "daemon/job/tree_cache.h"

#include "common/lock.h"

enum {
	MAX_TREES = 64
};

struct ts_cached_tree {
	struct ts_summary summary; /* First, so that its address is the entry's. */
	pthread_mutex_t in_use;
	/* The cache's lock guards these. */
	struct ts_digest key;
	size_t users;
	size_t bytes; /* 0 if it is not built. */
	struct ts_cached_tree *older;
};

void ts_summary_deinit(struct ts_summary *summary)
{
	ts_tree_deinit(&summary->tree);
	ts_timings_deinit(&summary->timings);
	ts_string_set_deinit(&summary->binary_ids);
	ts_buffer_deinit(&summary->description);
	*summary = (struct ts_summary){ 0 };
}

static void remove_entry(struct ts_cached_tree **link)
{
	struct ts_cached_tree *entry = *link;
	*link = entry->older;
	ts_summary_deinit(&entry->summary);
	pthread_mutex_destroy(&entry->in_use);
	free(entry);
}

void ts_tree_cache_deinit(struct ts_tree_cache *cache)
{
	while (cache->newest)
		remove_entry(&cache->newest);
}

static struct ts_cached_tree *move_to_front(struct ts_tree_cache *cache,
					    const struct ts_digest *key)
{
	TS_HOLD(&cache->lock);
	struct ts_cached_tree **link = &cache->newest;
	while (*link && strcmp((*link)->key.text, key->text) != 0)
		link = &(*link)->older;
	struct ts_cached_tree *entry = *link;
	if (entry)
		*link = entry->older;
	else if ((entry = malloc(sizeof(*entry))))
		*entry =
			(struct ts_cached_tree){ .in_use = PTHREAD_MUTEX_INITIALIZER, .key = *key };
	else
		return NULL;
	entry->users++;
	entry->older = cache->newest;
	return cache->newest = entry;
}

struct ts_summary *ts_tree_cache_borrow(struct ts_tree_cache *cache, const struct ts_digest *key)
{
	struct ts_cached_tree *entry = move_to_front(cache, key);
	if (!entry)
		return NULL;
	pthread_mutex_lock(&entry->in_use);
	return &entry->summary;
}

static size_t bytes_of(const struct ts_summary *summary)
{
	return sizeof(*summary) + ts_tree_bytes(&summary->tree) +
	       ts_timings_bytes(&summary->timings) + summary->description.size +
	       summary->binary_ids.bytes.size;
}

void ts_tree_cache_return(struct ts_tree_cache *cache, struct ts_summary *summary, uint64_t limit)
{
	struct ts_cached_tree *returned = (struct ts_cached_tree *)summary;
	if (!summary->is_built)
		ts_summary_deinit(summary);
	TS_HOLD(&cache->lock);
	returned->bytes = summary->is_built ? bytes_of(summary) : 0;
	returned->users--;
	pthread_mutex_unlock(&returned->in_use);

	uint64_t bytes = 0, count = 0;
	for (struct ts_cached_tree **link = &cache->newest; *link;) {
		const struct ts_cached_tree *entry = *link;
		bool fits = !bytes || (count < MAX_TREES && bytes + entry->bytes <= limit);
		if (!entry->users && (!entry->bytes || !fits)) {
			remove_entry(link);
			continue;
		}
		bytes += entry->bytes;
		count++;
		link = &(*link)->older;
	}
}
