#include "daemon/resolve/plan_cache.h"

#include "common/clock.h"

enum {
	MAX_PLANS = 4096,
	BYTES_PER_UNIT_ID = 48 /* In a set. */
};

struct cached_plan {
	struct ts_lru_entry entry;
	struct ts_plan *plan;
	uint64_t catalog_version;
	int64_t expires_at;
	char key[];
};

static void destroy(struct ts_lru_entry *entry)
{
	ts_plan_release(((struct cached_plan *)entry)->plan);
	free(entry);
}

struct ts_plan *ts_plan_cache_get(struct ts_lru *cache, const char *key, uint64_t catalog_version)
{
	struct cached_plan *cached = (struct cached_plan *)ts_lru_get(cache, key);
	if (!cached)
		return NULL;
	bool is_valid = ts_now() < cached->expires_at && cached->catalog_version == catalog_version;
	struct ts_plan *plan = is_valid ? ts_plan_retain(cached->plan) : NULL;
	ts_lru_release(&cached->entry);
	return plan;
}

/* A program with split DWARF has info about each of its units, and perhaps a file for each. */
static size_t weigh(const struct ts_plan *plan)
{
	size_t bytes = sizeof(*plan) +
		       (ts_string_set_size(&plan->needed_units) * BYTES_PER_UNIT_ID) +
		       (plan->wants.size + plan->unconfirmed.size) * sizeof(struct ts_want);
	ts_vector_for_each (file, &plan->files)
		bytes += sizeof(**file) + strlen((*file)->name) + strlen((*file)->builds) +
			 (*file)->info->memory;
	return bytes;
}

void ts_plan_cache_put(struct ts_lru *cache, const char *key, struct ts_plan *plan,
		       uint64_t catalog_version, int64_t lifetime)
{
	size_t key_size = strlen(key) + 1;
	struct cached_plan *cached = malloc(sizeof(*cached) + key_size);
	if (!cached)
		return;
	*cached = (struct cached_plan){
		{ .key = cached->key, .destroy = destroy, .size = weigh(plan) },
		ts_plan_retain(plan),
		catalog_version,
		ts_now() + lifetime
	};
	memcpy(cached->key, key, key_size);
	ts_lru_remove(ts_lru_get(cache, key));
	struct ts_lru_entry *held = ts_lru_add(cache, &cached->entry);
	ts_lru_trim(cache, TS_PLAN_CACHE_BYTES, MAX_PLANS);
	ts_lru_release(held);
}
