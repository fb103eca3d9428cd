/** @file
 * Recent plans, which spare a request the catalog. Thread-safe. */
#ifndef TS_PLAN_CACHE_H
#define TS_PLAN_CACHE_H

#include "common/lru.h"
#include "daemon/resolve/plan.h"

/** The cache holds about this much, or one plan that is larger. */
enum {
	TS_PLAN_CACHE_BYTES = 32 << 20
};

/** A new reference, or NULL if the plan has expired or is of another version of the catalog. */
struct ts_plan *ts_plan_cache_get(struct ts_lru *cache, const char *key, uint64_t catalog_version);
void ts_plan_cache_put(struct ts_lru *cache, const char *key, struct ts_plan *plan,
		       uint64_t catalog_version, int64_t lifetime);

#endif
