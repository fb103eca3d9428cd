/** @file
 * Runs the indexer as a child process, with limits on its time, its memory and the number of runs
 * at once. A crash is remembered, and is the answer to the same input from then on. */
#ifndef TS_RESOLVE_INDEXER_H
#define TS_RESOLVE_INDEXER_H

#include <semaphore.h>

#include "daemon/resolve/plan.h"

struct ts_indexer {
	struct ts_store *store;
	int64_t timeout;
	uint64_t memory_limit;
	/** Ends every run once it can be read. */
	int stop_fd;
	atomic_uint_fast64_t index_runs;

	char *path;
	sem_t inspections, indexings;
};

/** The caller has set the first four members. */
ts_must_check struct ts_error *ts_indexer_init(struct ts_indexer *indexer);
void ts_indexer_deinit(struct ts_indexer *indexer);

/** Learn the facts about a finished spool. The caller owns them. */
ts_must_check struct ts_error *ts_indexer_inspect(struct ts_indexer *indexer,
						  const struct ts_spool *spool, json_t **ret);
/** Index a plan's files and store the index under its key. */
ts_must_check struct ts_error *ts_indexer_index(struct ts_indexer *indexer,
						const struct ts_plan *plan);

#endif
