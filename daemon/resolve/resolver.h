/** @file
 * From an id to an index that answers for it: takes binaries in, finds them, and has them indexed
 * once. Every function may be called from any thread. Deadlines are times of ts_now(). */
#ifndef TS_RESOLVER_H
#define TS_RESOLVER_H

#include "daemon/index/index.h"
#include "daemon/resolve/indexer.h"

/** Borrowed for the resolver's lifetime. */
struct ts_resolver_settings {
	uint64_t memory_limit, index_memory_limit, max_file_size;
	uint64_t max_indexers, max_index_queue;
	int64_t index_timeout, download_timeout;
	struct ts_string_vector symbol_paths, debuginfod_urls;
	bool allows_unconfined;
};

struct ts_resolver;

ts_must_check struct ts_error *ts_resolver_create(struct ts_store *store,
						  const struct ts_resolver_settings *settings,
						  struct ts_resolver **ret);
/** End all indexing and downloading, now and from now on, so that no request waits any longer. */
void ts_resolver_stop(struct ts_resolver *resolver);
/** Accepts NULL. */
void ts_resolver_destroy(struct ts_resolver *resolver);

struct ts_upload {
	const char *space;
	const char *name; /* May be NULL. */
	bool keep;
	const struct ts_origin *origin; /* Of data. May be NULL. */
	/** If set, a file that is no companion of this binary is refused as a mismatch. */
	const struct ts_plan *companion_of;
	/** If set, so is a file with another build-id. */
	const char *build_id;
	/** It is published without a token, and so takes no other file's place. */
	bool is_anonymous;
	bool is_guest; /* As in struct ts_new_file. */
	/* Only for an anonymous one. */
	struct ts_warnings *warnings;
	int64_t deadline;
};

/** Check that a finished spool is a binary, and store it. After TS_ERROR_CONFLICT, it is stored
 * too, but is found only by its digest. */
ts_must_check struct ts_error *ts_resolver_add(struct ts_resolver *resolver, struct ts_spool *spool,
					       const struct ts_upload *upload);

/** Remove those binaries, and the split units that were sent for them alone. */
ts_must_check struct ts_error *ts_resolver_remove(struct ts_resolver *resolver,
						  struct ts_removal removal, bool *found_ret);

/** The files that @p id stands for, after looking for missing ones in the symbol paths and on the
 * debuginfod servers. The error is TS_ERROR_MISSING if there are none. */
ts_must_check struct ts_error *ts_resolver_plan(struct ts_resolver *resolver, const char *space,
						const char *id, int64_t deadline,
						struct ts_plan **ret);

/** The same without asking a debuginfod server, for a caller that may itself be one. */
ts_must_check struct ts_error *ts_resolver_plan_locally(struct ts_resolver *resolver,
							const char *space, const char *id,
							int64_t deadline, struct ts_plan **ret);

/** A plan for `companion_of` alone. It may lack the split units, which are slow to find. */
ts_must_check struct ts_error *ts_resolver_plan_owner(struct ts_resolver *resolver,
						      const char *space, const char *id,
						      int64_t deadline, struct ts_plan **ret);

/** An open binary. Its index, and every text that comes from it, stays valid until it is closed. A
 * zeroed one is closed. */
struct ts_binary {
	struct ts_plan *plan; /* Set even after an error, if the files are stored. */
	const struct ts_index *index;
	int64_t generation;
	const struct ts_warnings *index_warnings;
	struct ts_loaded_index *loaded;
};

/** Few callers want local variables, so those are in a second index, which is made on demand. */
enum ts_index_kind {
	TS_INDEX_PLAIN,
	TS_INDEX_WITH_LOCALS,
};

/** Open the binary, indexing it if need be. Close it whatever the outcome. */
ts_must_check struct ts_error *ts_binary_open_index(struct ts_binary *binary,
						    struct ts_resolver *resolver, const char *space,
						    const char *id, enum ts_index_kind kind,
						    int64_t deadline);
/** The same with the plain index. */
ts_must_check struct ts_error *ts_binary_open(struct ts_binary *binary,
					      struct ts_resolver *resolver, const char *space,
					      const char *id, int64_t deadline);
void ts_binary_close(struct ts_binary *binary);

struct ts_resolver_usage {
	uint64_t memory_bytes, memory_limit, index_runs, running_tasks;
	uint64_t waiting_tasks; /* Of the running ones, those that wait for an indexer. */
	uint64_t index_failures, index_time;
	uint64_t index_hits, index_misses; /* Openings that found an index, and that did not. */
};

struct ts_resolver_usage ts_resolver_usage(struct ts_resolver *resolver);
/** As ts_indexer_demangle(). Names that come with no binary are foreign input too. */
ts_must_check struct ts_error *ts_resolver_demangle(struct ts_resolver *resolver, const char *space,
						    const struct ts_string_set *names,
						    struct ts_buffer *out);
/** Which layers confine the indexer. The first call runs it to find out. */
ts_must_check struct ts_error *ts_resolver_probe_sandbox(struct ts_resolver *resolver,
							 struct ts_sandbox_layers *ret);

#endif
