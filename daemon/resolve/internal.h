/** @file
 * What the files of the resolver share with one another. */
#ifndef TS_RESOLVE_INTERNAL_H
#define TS_RESOLVE_INTERNAL_H

#include "common/lru.h"
#include "daemon/resolve/indexer.h"
#include "daemon/resolve/memory_cache.h"
#include "daemon/resolve/resolver.h"

struct ts_resolver {
	struct ts_store *store;
	const struct ts_resolver_settings *settings;
	int stop_fd; /* Can be read once the resolver stops. */
	struct ts_indexer indexer;
	atomic_uint_fast64_t index_hits, index_misses;
	struct ts_tasks *tasks;
	struct ts_memory_cache memory;
	struct ts_symbol_paths *symbol_paths;
	struct ts_debuginfod *debuginfod;
	struct ts_lru plans;
};

/** Put what the symbol paths and, with @p downloads, the servers have for @p id into the shared
 * space. An error means that one of them may have had more. */
ts_must_check struct ts_error *ts_resolver_fetch(struct ts_resolver *resolver, const char *space,
						 const char *id, bool downloads, int64_t deadline);

#endif
