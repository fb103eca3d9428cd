/** @file
 * Runs the indexer as a child process, with limits on its time, its memory and the number of runs
 * at once, for which the spaces queue fairly. A crash is remembered, and is the answer to the same
 * input from then on. */
#ifndef TS_RESOLVE_INDEXER_H
#define TS_RESOLVE_INDEXER_H

#include "common/fair_queue.h"
#include "daemon/resolve/child.h"
#include "daemon/resolve/plan.h"

/** Which layers of the indexer's sandbox work on this machine. */
struct ts_sandbox_layers {
	bool no_new_privs, landlock, seccomp, rlimits;
};

struct ts_indexer {
	struct ts_store *store;
	int64_t timeout;
	uint64_t memory_limit, max_running;
	/** Ends every run once it can be read. */
	int stop_fd;
	bool allows_unconfined;
	atomic_uint_fast64_t index_runs, index_failures, index_time;

	char *path;
	struct ts_fair_queue inspections, indexings, fetches;
	pthread_mutex_t probe_lock;
	bool is_probed;
	struct ts_sandbox_layers layers;
};

/** The caller has set the first six members. Fails if the sandbox is needed and does not work. */
ts_must_check struct ts_error *ts_indexer_init(struct ts_indexer *indexer);
void ts_indexer_deinit(struct ts_indexer *indexer);

/** What a run for that space queues with. */
struct ts_ticket ts_indexer_ticket(const char *space, const char *key, bool is_small);
/** The limits of one run. */
struct ts_child_limits ts_indexer_limits(const struct ts_indexer *indexer);

/** Learn the info of a finished spool. The caller frees it. */
ts_must_check struct ts_error *ts_indexer_inspect(struct ts_indexer *indexer, const char *space,
						  const struct ts_spool *spool,
						  struct ts_file_info **ret);
/** Index a plan's files and store the index under its key, unless one is there. */
ts_must_check struct ts_error *ts_indexer_index(struct ts_indexer *indexer, const char *space,
						const struct ts_plan *plan);

/* These take files that are not stored, and remember nothing. See early.h. */

/** ts_indexer_inspect() without the list of split units. */
ts_must_check struct ts_error *ts_indexer_glance(struct ts_indexer *indexer, const char *space,
						 int fd, struct ts_file_info **ret);

struct ts_indexer_input {
	const char *role;
	int fd;
};
TS_DEFINE_VECTOR(ts_indexer_input_vector, struct ts_indexer_input)

/** Append the records of an early index. @p inputs are the files of @p plan, and split units. */
ts_must_check struct ts_error *ts_indexer_index_early(struct ts_indexer *indexer, const char *space,
						      const struct ts_plan *plan,
						      const struct ts_indexer_input_vector *inputs,
						      struct ts_text addresses,
						      struct ts_buffer *out);

/** Append the readable form of each of @p names, in order, with a NUL after each. One that is not
 * mangled gives the empty string. */
ts_must_check struct ts_error *ts_indexer_demangle(struct ts_indexer *indexer, const char *space,
						   const struct ts_string_set *names,
						   struct ts_buffer *out);
/** Have the indexer try its sandbox. The first answer is kept. */
ts_must_check struct ts_error *ts_indexer_probe(struct ts_indexer *indexer,
						struct ts_sandbox_layers *ret);

#endif
