#include "daemon/resolve/indexer.h"

#include <errno.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "daemon/index/index.h"
#include "daemon/index/protocol.h"
#include "daemon/resolve/child.h"
#include "daemon/resolve/facts.h"
#include "daemon/store/indexes.h"

/* One indexing uses every core; a second keeps a small file from waiting behind a huge one. */
enum {
	MAX_INDEXINGS = 2,
	MAX_INSPECTIONS = 8,
	MAX_FACTS_SIZE = 32 << 20
};

struct ts_error *ts_indexer_init(struct ts_indexer *indexer)
{
	sem_init(&indexer->inspections, 0, MAX_INSPECTIONS);
	sem_init(&indexer->indexings, 0, MAX_INDEXINGS);
	return ts_find_installed(TS_LIBEXECDIR, TS_INDEXER_NAME, &indexer->path);
}

void ts_indexer_deinit(struct ts_indexer *indexer)
{
	free(indexer->path);
}

static sem_t *take_turn(sem_t *turns)
{
	while (sem_wait(turns) < 0 && errno == EINTR)
		continue;
	return turns;
}
TS_DEFINE_CLEANUP(sem_t *, sem_post)

typedef struct ts_error *send_function(struct ts_indexer *indexer, struct ts_child *child,
				       const void *input);

/* Leaves the output in a scratch file, which the caller closes whatever the outcome. */
static struct ts_error *run(struct ts_indexer *indexer, const char *mode, const char *key,
			    send_function *send_files, const void *input, int *output_ret)
{
	struct ts_error *err;
	if ((err = ts_failures_recall(indexer->store, key)) ||
	    (err = ts_store_scratch_file(indexer->store, output_ret)))
		return err;
	struct ts_child_limits limits = { indexer->timeout, indexer->memory_limit,
					  indexer->stop_fd };
	ts_cleanup(ts_child_deinit) struct ts_child child;
	if ((err = ts_child_init(&child, indexer->path, mode, *output_ret, limits)) ||
	    (err = send_files(indexer, &child, input)))
		return err;
	err = ts_child_finish(&child);
	if (err && child.crashed)
		ts_log_error(ts_failures_add(indexer->store, key, err->message));
	return err;
}

static struct ts_error *send_spool(struct ts_indexer *indexer, struct ts_child *child,
				   const void *input)
{
	(void)indexer;
	const struct ts_spool *spool = input;
	return ts_child_send(child, "program", spool->fd);
}

struct ts_error *ts_indexer_inspect(struct ts_indexer *indexer, const struct ts_spool *spool,
				    json_t **ret)
{
	char key[sizeof(spool->digest) + 32];
	snprintf(key, sizeof(key), "inspect %d %s", TS_INDEX_VERSION, spool->digest.text);
	__attribute__((unused)) ts_cleanup(sem_postp) sem_t *turn =
		take_turn(&indexer->inspections);
	ts_cleanup_close int output = -1;
	struct ts_error *err = run(indexer, "inspect", key, send_spool, spool, &output);
	if (err)
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	lseek(output, 0, SEEK_SET);
	if ((err = ts_read_all(output, MAX_FACTS_SIZE, "the list of split units", &text)))
		return err;
	ts_cleanup_json json_t *facts = json_loadb(text.data, text.size, 0, NULL);
	if (!ts_json_member(facts, "kind"))
		return ts_error_format(
			TS_ERROR_INDEXER_FAILED,
			"the indexer's output makes no sense; install tracesym again");
	*ret = ts_steal(facts);
	return NULL;
}

static const char *role_of(const struct ts_plan *plan, const struct ts_file *file)
{
	if (file == plan->program)
		return "program";
	if (file == plan->debug)
		return "debug";
	return file == plan->dwz ? "dwz" : "dwo";
}

static struct ts_error *send_plan(struct ts_indexer *indexer, struct ts_child *child,
				  const void *input)
{
	const struct ts_plan *plan = input;
	indexer->index_runs++;
	ts_vector_for_each (file, &plan->files) {
		ts_cleanup_close int fd = -1;
		struct ts_error *err;
		if ((err = ts_catalog_open(indexer->store, *file, &fd)) ||
		    (err = ts_child_send(child, role_of(plan, *file), fd)))
			return err;
	}
	return NULL;
}

struct ts_error *ts_indexer_index(struct ts_indexer *indexer, const struct ts_plan *plan)
{
	__attribute__((unused)) ts_cleanup(sem_postp) sem_t *turn = take_turn(&indexer->indexings);
	int64_t start = ts_now();
	ts_cleanup_close int output = -1;
	struct ts_error *err;
	if ((err = run(indexer, "index", plan->key.text, send_plan, plan, &output)) ||
	    (err = ts_indexes_add(indexer->store, plan->key.text, plan->build_id, &plan->files,
				  output)))
		return err;
	ts_log("indexed %s in %.3f s", ts_plan_label(plan), (double)(ts_now() - start) / TS_SECOND);
	return NULL;
}
