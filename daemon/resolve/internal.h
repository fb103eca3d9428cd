/** @file
 * What the files of the resolver share with one another. */
#ifndef TS_RESOLVE_INTERNAL_H
#define TS_RESOLVE_INTERNAL_H

#include "common/lru.h"
#include "daemon/resolve/indexer.h"
#include "daemon/resolve/resolver.h"

enum {
	TS_EXPECTATION_SLOTS = 1024
};

struct ts_resolver {
	struct ts_store *store;
	const struct ts_resolver_settings *settings;
	int stop_fd; /* Can be read once the resolver stops. */
	struct ts_indexer indexer;
	atomic_uint_fast64_t index_hits, index_misses;
	struct ts_tasks *tasks;
	struct ts_memory_cache *memory;
	struct ts_symbol_paths *symbol_paths;
	struct ts_debuginfod *debuginfod;
	struct ts_lru plans;
	/** When a companion last reached the bucket, as far as a caller has said, under the hash of
	 * its space. Collisions only cost a look. */
	_Atomic int64_t expected_at[TS_EXPECTATION_SLOTS];
};

/** A number that changes whenever the plans of @p space may have to. */
uint64_t ts_resolver_version(const struct ts_resolver *resolver, const char *space);

/** As ts_plan_create(), but a replica looks at its bucket only as often as it must. The plan may be
 * used again for @p lifetime_ret, unless the version changes. */
ts_must_check struct ts_error *ts_resolver_make_plan(struct ts_resolver *resolver,
						     const char *space, const char *id,
						     struct ts_plan **ret, int64_t *lifetime_ret);

/** Put what the symbol paths and, with @p downloads, the servers have for @p id into the shared
 * space. An error means that one of them may have had more. */
ts_must_check struct ts_error *ts_resolver_fetch(struct ts_resolver *resolver, const char *space,
						 const char *id, bool downloads, int64_t deadline);

#endif
