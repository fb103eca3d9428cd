#include "daemon/job/tree/tree_cache.h"

#include <inttypes.h>

#include "common/lock.h"

enum {
	MAX_TREES = 64
};

struct ts_cached_tree {
	struct ts_summary summary; /* First, so that its address is the entry's. */
	pthread_mutex_t in_use;
	/* The cache's lock guards these. */
	struct ts_digest key; /* Empty if it is not to be kept. */
	size_t users;
	uint64_t bytes; /* What it has claimed, or once it is built, what it takes. */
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
	while (*link && (!*key->text || strcmp((*link)->key.text, key->text) != 0))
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
	struct ts_cached_tree *entry = move_to_front(cache, key ? key : &(struct ts_digest){ 0 });
	if (!entry)
		return NULL;
	pthread_mutex_lock(&entry->in_use);
	return &entry->summary;
}

/* Remove the idle entries that do not fit into @p room bytes, the oldest first. */
static void trim_idle(struct ts_tree_cache *cache, uint64_t room)
{
	uint64_t bytes = 0;
	for (struct ts_cached_tree **link = &cache->newest; *link;) {
		if (!(*link)->users && (bytes += (*link)->bytes) > room)
			remove_entry(link);
		else
			link = &(*link)->older;
	}
}

struct ts_error *ts_tree_cache_claim(struct ts_tree_cache *cache, struct ts_summary *summary,
				     uint64_t bytes, uint64_t limit)
{
	struct ts_cached_tree *claimant = (struct ts_cached_tree *)summary;
	TS_HOLD(&cache->lock);
	/* A refused one counts no more, so of trees that outgrow the limit together, one is
	 * finished. */
	claimant->bytes = 0;
	if (bytes > limit)
		return ts_error_format(
			TS_ERROR_TOO_LARGE,
			"the trace's tree needs more than %" PRIu64
			" bytes of memory; split the trace, or raise the daemon's --memory-limit",
			limit);
	uint64_t in_use = bytes;
	for (const struct ts_cached_tree *entry = cache->newest; entry; entry = entry->older)
		in_use += entry->users ? entry->bytes : 0;
	if (in_use > limit)
		return ts_error_format(TS_ERROR_OVERLOADED,
				       "other traces take the daemon's memory for trees; try "
				       "again, or raise its --memory-limit");
	claimant->bytes = bytes;
	trim_idle(cache, limit - in_use);
	return NULL;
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
	if (!summary->is_built || !*returned->key.text)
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
