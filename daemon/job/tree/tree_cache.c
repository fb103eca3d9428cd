#include "daemon/job/tree/tree_cache.h"

#include <inttypes.h>
#include <stddef.h>

enum {
	MAX_TREES = 64
};

/* Its size is what it has claimed, or once it is built, what it takes. */
struct cached_tree {
	struct ts_lru_entry entry;
	struct ts_digest key;
	pthread_mutex_t in_use;
	struct ts_summary summary;
};

void ts_summary_deinit(struct ts_summary *summary)
{
	ts_tree_deinit(&summary->tree);
	ts_timings_deinit(&summary->timings);
	ts_string_set_deinit(&summary->binary_ids);
	ts_buffer_deinit(&summary->description);
	*summary = (struct ts_summary){ 0 };
}

static void destroy(struct ts_lru_entry *entry)
{
	struct cached_tree *cached = (struct cached_tree *)entry;
	ts_summary_deinit(&cached->summary);
	pthread_mutex_destroy(&cached->in_use);
	free(cached);
}

static struct cached_tree *owner_of(struct ts_summary *summary)
{
	return (struct cached_tree *)((char *)summary - offsetof(struct cached_tree, summary));
}

struct ts_summary *ts_tree_cache_borrow(struct ts_lru *cache, const struct ts_digest *key)
{
	struct cached_tree *cached = malloc(sizeof(*cached));
	if (!cached)
		return NULL;
	*cached = (struct cached_tree){ .entry.destroy = destroy,
					.in_use = PTHREAD_MUTEX_INITIALIZER };
	if (key) {
		cached->key = *key;
		cached->entry.key = cached->key.text;
	}
	cached = (struct cached_tree *)ts_lru_add(cache, &cached->entry);
	pthread_mutex_lock(&cached->in_use);
	return &cached->summary;
}

struct ts_error *ts_tree_cache_claim(struct ts_lru *cache, struct ts_summary *summary,
				     uint64_t bytes, uint64_t limit)
{
	/* A refused one counts no more, so of trees that outgrow the limit together, one is
	 * finished. */
	if (ts_lru_resize(&owner_of(summary)->entry, bytes, limit)) {
		ts_lru_trim(cache, limit, SIZE_MAX);
		return NULL;
	}
	if (bytes > limit)
		return ts_error_format(
			TS_ERROR_TOO_LARGE,
			"the trace's tree needs more than %" PRIu64
			" bytes of memory; split the trace, or raise the daemon's --memory-limit",
			limit);
	return ts_error_format(TS_ERROR_OVERLOADED,
			       "other traces take the daemon's memory for trees; try "
			       "again, or raise its --memory-limit");
}

static size_t bytes_of(const struct ts_summary *summary)
{
	return sizeof(*summary) + ts_tree_bytes(&summary->tree) +
	       ts_timings_bytes(&summary->timings) + summary->description.size +
	       summary->binary_ids.bytes.size;
}

/* After a request its tree stays, with those older ones that fit beside it. */
void ts_tree_cache_return(struct ts_lru *cache, struct ts_summary *summary, uint64_t limit)
{
	struct cached_tree *cached = owner_of(summary);
	bool stays = summary->is_built && cached->entry.key;
	cached->entry.is_transient = !stays;
	ts_lru_resize(&cached->entry, stays ? bytes_of(summary) : 0, UINT64_MAX);
	if (stays)
		ts_lru_trim(cache, limit, MAX_TREES);
	else
		ts_summary_deinit(summary);
	pthread_mutex_unlock(&cached->in_use);
	ts_lru_release(&cached->entry);
}
