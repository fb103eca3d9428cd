#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "daemon/resolve/debuginfod.h"
#include "daemon/resolve/internal.h"
#include "daemon/resolve/matching.h"
#include "daemon/resolve/plan_cache.h"
#include "daemon/resolve/symbol_paths.h"
#include "daemon/resolve/tasks.h"

enum {
	MAX_OPEN_ATTEMPTS = 3
};

/* Making a plan anew also records the use of its files. */
#define PLAN_LIFETIME (10 * TS_SECOND)
/* For a plan whose missing files may turn up in a symbol path or on a server. */
#define INCOMPLETE_PLAN_LIFETIME TS_SECOND

struct ts_error *ts_resolver_create(struct ts_store *store,
				    const struct ts_resolver_settings *settings,
				    struct ts_resolver **ret)
{
	struct ts_resolver *resolver = calloc(1, sizeof(*resolver));
	if (!resolver)
		return &ts_enomem;
	resolver->store = store;
	resolver->settings = settings;
	resolver->stop_fd = eventfd(0, EFD_CLOEXEC);
	resolver->indexer = (struct ts_indexer){ .store = store,
						 .timeout = settings->index_timeout,
						 .memory_limit = settings->index_memory_limit,
						 .max_running = settings->max_indexers,
						 .stop_fd = resolver->stop_fd,
						 .allows_unconfined = settings->allows_unconfined };
	ts_memory_cache_init(&resolver->memory, store, settings->memory_limit);
	struct ts_error *err =
		resolver->stop_fd < 0 ? ts_error_errno(errno, "cannot create an event") : NULL;
	if (err || (err = ts_indexer_init(&resolver->indexer)) ||
	    (err = ts_tasks_create(resolver, settings->max_index_queue, &resolver->tasks)) ||
	    (err = ts_symbol_paths_create(&settings->symbol_paths, &resolver->symbol_paths)) ||
	    (err = ts_debuginfod_create(settings, resolver->stop_fd, &resolver->debuginfod))) {
		ts_resolver_destroy(resolver);
		return err;
	}
	*ret = resolver;
	return NULL;
}

void ts_resolver_stop(struct ts_resolver *resolver)
{
	eventfd_write(resolver->stop_fd, 1);
}

void ts_resolver_destroy(struct ts_resolver *resolver)
{
	if (!resolver)
		return;
	ts_resolver_stop(resolver);
	ts_tasks_destroy(resolver->tasks);
	ts_lru_deinit(&resolver->plans);
	ts_debuginfod_destroy(resolver->debuginfod);
	ts_symbol_paths_destroy(resolver->symbol_paths);
	ts_lru_deinit(&resolver->memory.indexes);
	ts_indexer_deinit(&resolver->indexer);
	ts_closep(&resolver->stop_fd);
	free(resolver);
}

static bool could_fetch_more(const struct ts_resolver *resolver, const char *id,
			     const struct ts_plan *plan)
{
	if (!resolver->settings->symbol_paths.size && !resolver->settings->debuginfod_urls.size)
		return false;
	return plan ? plan->wants.size > 0 : !ts_id_is_digest(id);
}

enum search {
	SEARCH_LOCALLY,
	SEARCH_ANYWHERE,
	/* For answers, which would be poorer without a file that is still on its way. */
	SEARCH_TO_THE_END
};

static struct ts_error *find_plan(struct ts_resolver *resolver, const char *space, const char *id,
				  enum search search, int64_t deadline, struct ts_plan **ret)
{
	bool downloads = search != SEARCH_LOCALLY;
	struct ts_key key = ts_key_of(space, id);
	uint64_t version = ts_catalog_version(resolver->store);
	if ((*ret = ts_plan_cache_get(&resolver->plans, key.text, version)))
		return NULL;

	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_cleanup_error struct ts_error *fetch_error = NULL;
	struct ts_error *err = ts_plan_create(resolver->store, space, id, &plan);
	if (!err && could_fetch_more(resolver, id, plan)) {
		fetch_error = ts_resolver_fetch(resolver, space, id, downloads, deadline);
		ts_plan_release(ts_steal(plan));
		version = ts_catalog_version(resolver->store);
		err = ts_plan_create(resolver->store, space, id, &plan);
	}
	bool is_worth_waiting = fetch_error && fetch_error->code == TS_ERROR_PENDING &&
				!ts_debuginfod_hangs(resolver->debuginfod);
	if (err || (!plan && fetch_error) || (is_worth_waiting && search == SEARCH_TO_THE_END))
		return err ? err : ts_steal(fetch_error);
	if (!plan)
		return ts_error_format(TS_ERROR_MISSING,
				       "no binary is stored under %s; upload it with `tracesymc "
				       "upload` or POST /v1/binaries",
				       id);
	if (fetch_error)
		ts_warn(&plan->warnings, "%s", fetch_error->message);
	ts_vector_for_each (file, &plan->files)
		ts_catalog_touch(resolver->store, *file);
	bool is_complete = !could_fetch_more(resolver, id, plan);
	int64_t lifetime = is_complete ? PLAN_LIFETIME : INCOMPLETE_PLAN_LIFETIME;
	if (!plan->is_tentative &&
	    (is_complete || (downloads && !is_worth_waiting && !ts_is_cancelled())))
		ts_plan_cache_put(&resolver->plans, key.text, plan, version, lifetime);
	*ret = ts_steal(plan);
	return NULL;
}

struct ts_error *ts_resolver_plan(struct ts_resolver *resolver, const char *space, const char *id,
				  int64_t deadline, struct ts_plan **ret)
{
	return find_plan(resolver, space, id, SEARCH_ANYWHERE, deadline, ret);
}

struct ts_error *ts_resolver_plan_locally(struct ts_resolver *resolver, const char *space,
					  const char *id, int64_t deadline, struct ts_plan **ret)
{
	return find_plan(resolver, space, id, SEARCH_LOCALLY, deadline, ret);
}

struct ts_error *ts_resolver_plan_owner(struct ts_resolver *resolver, const char *space,
					const char *id, int64_t deadline, struct ts_plan **ret)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err = ts_plan_create_without_units(resolver->store, space, id, &plan);
	if (err)
		return err;
	if (!plan || could_fetch_more(resolver, id, plan))
		return ts_resolver_plan(resolver, space, id, deadline, ret);
	ts_vector_for_each (file, &plan->files)
		ts_catalog_touch(resolver->store, *file);
	*ret = ts_steal(plan);
	return NULL;
}

struct ts_error *ts_resolver_remove(struct ts_resolver *resolver, struct ts_removal removal,
				    bool *found_ret)
{
	struct ts_key owned = ts_key_of("units-of", ""), came_alone = ts_key_of("dwo", "");
	removal.type = TS_FILE_BINARY;
	removal.owner_prefix = owned.text;
	removal.independent_prefix = came_alone.text;
	return ts_catalog_remove(resolver->store, &removal, found_ret);
}

static struct ts_error *run_indexing(void *context, const char *space, void *plan)
{
	struct ts_resolver *resolver = context;
	return ts_indexer_index(&resolver->indexer, space, plan);
}

static void release_plan(void *plan)
{
	ts_plan_release(plan);
}

static struct ts_error *load_index(struct ts_resolver *resolver, const char *space,
				   struct ts_binary *binary, enum ts_index_kind kind,
				   int64_t deadline)
{
	static const struct ts_task_type indexing = { run_indexing, release_plan };
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan =
		kind == TS_INDEX_WITH_LOCALS ? ts_plan_with_locals(binary->plan)
					     : ts_plan_retain(binary->plan);
	if (!plan)
		return &ts_enomem;
	if (!ts_file_info_stands_alone(plan->named->info) &&
	    plan->named->info->kind != TS_KIND_BITCODE)
		return ts_error_format(TS_ERROR_BAD_BINARY,
				       "it is only a part of a program's debug information (%s); "
				       "name the program instead",
				       plan->named->info->kind_name);
	struct ts_error *err =
		ts_memory_cache_acquire(&resolver->memory, &plan->key, &binary->loaded);
	if (err && err->code == TS_ERROR_DAMAGED)
		ts_log_error(ts_steal(err));
	resolver->index_hits += binary->loaded != NULL;
	if (err || binary->loaded)
		return err;
	resolver->index_misses++;
	if ((err = ts_tasks_await(resolver->tasks, space, plan->key.text, &indexing,
				  ts_plan_retain(plan), deadline)))
		return err;
	return ts_memory_cache_acquire(&resolver->memory, &plan->key, &binary->loaded);
}

/* Files that have crashed the indexer give way to others with their build-id. */
static bool has_other_files(struct ts_resolver *resolver, const char *space, const char *id,
			    const struct ts_plan *failed, int64_t deadline)
{
	ts_lru_remove(ts_lru_get(&resolver->plans, ts_key_of(space, id).text));
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_cleanup_error struct ts_error *err =
		ts_resolver_plan(resolver, space, id, deadline, &plan);
	return !err && strcmp(plan->key.text, failed->key.text) != 0;
}

struct ts_error *ts_binary_open_index(struct ts_binary *binary, struct ts_resolver *resolver,
				      const char *space, const char *id, enum ts_index_kind kind,
				      int64_t deadline)
{
	*binary = (struct ts_binary){ 0 };
	/* A better file may arrive, and take the new index away, before it is loaded. */
	for (int attempt = 0; !binary->loaded; attempt++) {
		if (attempt == MAX_OPEN_ATTEMPTS)
			return ts_error_format(TS_ERROR_UNAVAILABLE,
					       "its files keep changing; try again");
		ts_binary_close(binary);
		struct ts_error *err =
			find_plan(resolver, space, id, SEARCH_TO_THE_END, deadline, &binary->plan);
		if (err)
			return err;
		err = load_index(resolver, space, binary, kind, deadline);
		if (err && (err->code != TS_ERROR_INDEXER_FAILED ||
			    !has_other_files(resolver, space, id, binary->plan, deadline)))
			return err;
		ts_error_destroy(err);
	}
	binary->index = binary->loaded->index;
	binary->generation = binary->loaded->stored->generation;
	binary->index_warnings = &binary->loaded->stored->warnings;
	return NULL;
}

struct ts_error *ts_binary_open(struct ts_binary *binary, struct ts_resolver *resolver,
				const char *space, const char *id, int64_t deadline)
{
	return ts_binary_open_index(binary, resolver, space, id, TS_INDEX_PLAIN, deadline);
}

void ts_binary_close(struct ts_binary *binary)
{
	ts_loaded_index_release(binary->loaded);
	ts_plan_release(binary->plan);
	*binary = (struct ts_binary){ 0 };
}

struct ts_resolver_usage ts_resolver_usage(struct ts_resolver *resolver)
{
	return (struct ts_resolver_usage){ .memory_bytes = resolver->memory.bytes,
					   .memory_limit = resolver->settings->memory_limit,
					   .index_runs = resolver->indexer.index_runs,
					   .index_failures = resolver->indexer.index_failures,
					   .index_time = resolver->indexer.index_time,
					   .index_hits = resolver->index_hits,
					   .index_misses = resolver->index_misses,
					   .running_tasks = ts_tasks_running(resolver->tasks),
					   .waiting_tasks = ts_fair_queue_waiting(
						   &resolver->indexer.indexings) };
}

struct ts_error *ts_resolver_demangle(struct ts_resolver *resolver, const char *space,
				      const struct ts_string_set *names, struct ts_buffer *out)
{
	return ts_indexer_demangle(&resolver->indexer, space, names, out);
}

struct ts_error *ts_resolver_probe_sandbox(struct ts_resolver *resolver,
					   struct ts_sandbox_layers *ret)
{
	return ts_indexer_probe(&resolver->indexer, ret);
}
