#include "daemon/resolve/indexer.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "daemon/index/index.h"
#include "daemon/index/protocol.h"
#include "daemon/resolve/candidates.h"
#include "daemon/store/holds.h"
#include "daemon/store/indexes.h"
#include "daemon/store/scratch.h"
#include "daemon/store/spaces.h"

enum {
	MAX_INFO_SIZE = 32 << 20,
	MAX_FETCHES = 8,
	/* Files of up to this size are indexed in about a second. */
	SMALL_SIZE = 32 << 20,
	PROBE_MEMORY = 1 << 30,
	/* What a run is expected to take for each byte of its files, which may be compressed. */
	MEMORY_A_BYTE = 4,
	/* Storing an index writes it to the database's log, and from there to the database. */
	STORED_COPIES = 2,
};
#define PROBE_TIMEOUT (60 * TS_SECOND)

static struct ts_error *require_sandbox(struct ts_indexer *indexer)
{
	struct ts_sandbox_layers layers;
	struct ts_error *err = ts_indexer_probe(indexer, &layers);
	if (err || layers.seccomp)
		return err;
	return ts_error_format(
		TS_ERROR_BAD_OPTION,
		"cannot confine the indexer, since the kernel or the container refuses seccomp "
		"filters, so a crafted binary could reach all that the daemon can; allow "
		"seccomp(2) "
		"and prctl(2), or add --allow-unconfined if you trust every caller");
}

struct ts_error *ts_indexer_init(struct ts_indexer *indexer)
{
	ts_fair_queue_init(&indexer->inspections, indexer->max_running, TS_RESERVE_ONE);
	ts_fair_queue_init(&indexer->indexings, indexer->max_running, TS_RESERVE_ONE);
	indexer->indexings.memory_limit = indexer->memory_limit;
	ts_fair_queue_init(&indexer->fetches, MAX_FETCHES, TS_RESERVE_ONE);
	pthread_mutex_init(&indexer->probe_lock, NULL);
	struct ts_error *err = ts_find_installed(TS_LIBEXECDIR, TS_INDEXER_NAME, &indexer->path);
	return err || indexer->allows_unconfined ? err : require_sandbox(indexer);
}

void ts_indexer_deinit(struct ts_indexer *indexer)
{
	free(indexer->path);
}

struct ts_ticket ts_indexer_ticket(const char *space, const char *key, bool is_small)
{
	/* Anyone can make up sessions, so they all queue as one caller. */
	const char *caller = ts_space_is_anonymous(space) ? TS_ANONYMOUS_SPACE : space;
	return (struct ts_ticket){ .caller = caller, .key = key, .is_small = is_small };
}

struct ts_child_limits ts_indexer_limits(const struct ts_indexer *indexer)
{
	return (struct ts_child_limits){ .timeout = indexer->timeout,
					 .memory = indexer->memory_limit,
					 .stop_fd = indexer->stop_fd,
					 .allows_unconfined = indexer->allows_unconfined };
}

struct run {
	const char *mode, *key, *space;
	/* The input is a spool, a plan's files, or one of those alone. */
	const struct ts_spool *spool;
	const struct ts_plan *plan;
	const struct ts_file *alone;

	struct ts_store *store;
	uint64_t catalog_version;
	struct ts_scratch output;
	bool crashed;
};

static void run_deinit(struct run *run)
{
	ts_scratch_close(&run->output);
}

static struct ts_error *make_room_for_output(void *context)
{
	struct run *run = context;
	return ts_scratch_follow(&run->output, run->space, STORED_COPIES);
}

/* Nobody can use the index of a file that has been deleted. */
static struct ts_error *watch_run(void *context)
{
	struct run *run = context;
	uint64_t version = ts_catalog_version(run->store);
	if (!run->plan || version == run->catalog_version)
		return make_room_for_output(run);
	run->catalog_version = version;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup_error struct ts_error *err = ts_catalog_find(
		run->store, run->space, TS_FILE_BINARY, run->plan->named->digest.text, &file);
	return err || file ? make_room_for_output(run)
			   : ts_error_format(TS_ERROR_MISSING,
					     "%s was deleted while it was indexed; upload it again",
					     ts_plan_label(run->plan));
}

static const char *role_of(const struct run *run, const struct ts_file *file)
{
	if (run->alone || file == run->plan->program)
		return "program";
	if (file == run->plan->debug)
		return "debug";
	return file == run->plan->dwz ? "dwz" : "dwo";
}

static struct ts_error *send_files(struct ts_indexer *indexer, const struct run *run,
				   struct ts_child *child)
{
	if (run->spool)
		return ts_child_send(child, "program", run->spool->fd);
	indexer->index_runs += !run->alone;
	struct ts_error *err = NULL;
	for (size_t i = 0; !err && i < (run->alone ? 1 : run->plan->files.size); i++) {
		const struct ts_file *file = run->alone ? run->alone : run->plan->files.data[i];
		ts_cleanup_close int fd = -1;
		if (!(err = ts_catalog_open(indexer->store, file, &fd)))
			err = ts_child_send(child, role_of(run, file), fd);
	}
	return err;
}

static struct ts_error *execute(struct ts_indexer *indexer, struct run *run)
{
	struct ts_error *err;
	if ((err = ts_failures_recall(indexer->store, run->key)) ||
	    (err = ts_scratch_open(&run->output, indexer->store)))
		return err;
	struct ts_child_limits limits = ts_indexer_limits(indexer);
	run->store = indexer->store;
	limits.watch = watch_run;
	limits.context = run;
	ts_cleanup(ts_child_deinit) struct ts_child child;
	if ((err = ts_child_init(&child, indexer->path, run->mode, run->output.fd, limits)) ||
	    (err = send_files(indexer, run, &child)))
		return err;
	err = ts_child_finish(&child);
	run->crashed = err && child.crashed;
	if (run->crashed)
		ts_log_error(ts_failures_add(indexer->store, run->key, err->message));
	return err ? err : make_room_for_output(run);
}

static struct ts_error *nonsense(void)
{
	return ts_error_format(TS_ERROR_INDEXER_FAILED,
			       "the indexer's output makes no sense; install tracesym again");
}

static struct ts_error *parse_info(struct ts_text text, struct ts_file_info **ret)
{
	ts_cleanup_free struct ts_file_info *info = NULL;
	struct ts_error *err = ts_error_unless(ts_file_info_parse(text, TS_INDEX_VERSION, &info),
					       TS_ERROR_DAMAGED);
	if (err || !info || !info->kind_name)
		return err ? err : nonsense();
	*ret = ts_steal(info);
	return NULL;
}

struct ts_error *ts_indexer_inspect(struct ts_indexer *indexer, const char *space,
				    const struct ts_spool *spool, struct ts_file_info **ret)
{
	char key[sizeof(spool->digest) + 32];
	snprintf(key, sizeof(key), "inspect %d %s", TS_INDEX_VERSION, spool->digest.text);
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, key, spool->size <= SMALL_SIZE);
	ts_fair_queue_wait(&indexer->inspections, &ticket);
	ts_cleanup(run_deinit) struct run run = { "inspect", key, space, .spool = spool };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	struct ts_error *err = execute(indexer, &run);
	if (err)
		return err;
	lseek(run.output.fd, 0, SEEK_SET);
	err = ts_read_all(run.output.fd, MAX_INFO_SIZE, "the list of split units", &text);
	return err ? err : parse_info(ts_buffer_view(&text), ret);
}

/* A file that crashes the indexer by itself is remembered, and so loses its build-id to others. */
static void try_alone(struct ts_indexer *indexer, const char *space, const struct ts_file *file)
{
	struct ts_digest key = ts_index_key(&file, 1);
	ts_cleanup(run_deinit) struct run run = { "index", key.text, space, .alone = file };
	ts_error_destroy(execute(indexer, &run));
}

static uint64_t size_of(const struct ts_plan *plan)
{
	uint64_t size = 0;
	ts_vector_for_each (file, &plan->files)
		size += (*file)->size;
	return size;
}

static bool is_small(const struct ts_plan *plan)
{
	return size_of(plan) <= SMALL_SIZE;
}

static bool has_index(const struct ts_indexer *indexer, const struct ts_plan *plan)
{
	struct ts_stored_index *stored = NULL;
	ts_log_error(ts_indexes_open(indexer->store, plan->key.text, &stored));
	bool found = stored;
	ts_stored_index_close(stored);
	return found;
}

/* After a failure, the files may still be at hand to index. */
static bool fetch_index(struct ts_indexer *indexer, const char *space, const struct ts_plan *plan)
{
	if (!ts_indexes_are_shared(indexer->store))
		return false;
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, plan->key.text, is_small(plan));
	ts_fair_queue_wait(&indexer->fetches, &ticket);
	if (has_index(indexer, plan))
		return true;
	int64_t started_at = ts_now();
	ts_log_error(
		ts_indexes_fetch(indexer->store, plan->key.text, plan->build_id, &plan->files));
	bool found = has_index(indexer, plan);
	if (found)
		ts_log("fetched the index of %s in %.3f s", ts_plan_label(plan),
		       (double)(ts_now() - started_at) / TS_SECOND);
	return found;
}

struct ts_error *ts_indexer_index(struct ts_indexer *indexer, const char *space,
				  const struct ts_plan *plan)
{
	if (fetch_index(indexer, space, plan))
		return NULL;
	ts_cleanup(ts_pin_deinit) struct ts_pin pin;
	ts_pin_init(&pin, indexer->store, &plan->files);
	int64_t queued_at = ts_now();
	const char *key = plan->key.text;
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, key, is_small(plan));
	ticket.memory = size_of(plan) * MEMORY_A_BYTE;
	ts_fair_queue_wait(&indexer->indexings, &ticket);

	/* Another run may have ended since the request looked. */
	if (has_index(indexer, plan) ||
	    (ts_now() - queued_at > TS_SECOND && fetch_index(indexer, space, plan)))
		return NULL;
	int64_t started_at = ts_now();
	ts_cleanup(run_deinit) struct run run = { plan->base ? "locals" : "index",
						  plan->files_key.text, space, .plan = plan };
	struct ts_error *err = execute(indexer, &run);
	indexer->index_time += ts_now() - started_at;
	indexer->index_failures += err && err->code != TS_ERROR_MISSING;
	if (run.crashed && plan->files.size > 1)
		try_alone(indexer, space, plan->program);
	if (run.crashed && plan->debug)
		try_alone(indexer, space, plan->debug);
	/* A shared index lasts as long as the file that most of it comes from. */
	if (!err)
		err = ts_indexes_add(indexer->store, key, plan->build_id, &plan->files,
				     plan->debug ? plan->debug : plan->program, run.output.fd);
	if (!err)
		ts_log("indexed %s in %.3f s", ts_plan_label(plan),
		       (double)(ts_now() - started_at) / TS_SECOND);
	/* Another space's request may have fetched it meanwhile. */
	else if (has_index(indexer, plan))
		ts_error_destroy(ts_steal(err));
	return err;
}

/* A run whose output is wanted at once, and is not kept. */
struct brief_run {
	const char *mode;
	struct ts_indexer_input_vector files;
	const char *role; /* Of `bytes`, or NULL. */
	struct ts_text bytes;
};

/* Not in the state folder: the answer is wanted when the disk is full, too. */
static struct ts_error *run_in_memory(const struct ts_indexer *indexer, struct brief_run run,
				      struct ts_child_limits limits, struct ts_buffer *out)
{
	ts_cleanup_close int input = memfd_create("input", MFD_CLOEXEC);
	ts_cleanup_close int output = memfd_create(run.mode, MFD_CLOEXEC);
	if (input < 0 || output < 0)
		return ts_error_errno(errno, "cannot start the indexer");
	ts_cleanup(ts_child_deinit) struct ts_child child;
	limits.is_urgent = true;
	limits.output = TS_MAX_NAME_LIST_SIZE; /* No other limit counts this memory. */
	struct ts_error *err = ts_child_init(&child, indexer->path, run.mode, output, limits);
	for (size_t i = 0; i < run.files.size && !err; i++)
		err = ts_child_send(&child, run.files.data[i].role, run.files.data[i].fd);
	if (err ||
	    (run.role && ((err = ts_write_at(input, run.bytes.data, run.bytes.size, 0, run.role)) ||
			  (err = ts_child_send(&child, run.role, input)))) ||
	    (err = ts_child_finish(&child)))
		return err;
	lseek(output, 0, SEEK_SET);
	return ts_read_all(output, TS_MAX_NAME_LIST_SIZE, "the indexer's output", out);
}

struct ts_error *ts_indexer_glance(struct ts_indexer *indexer, const char *space, int fd,
				   struct ts_file_info **ret)
{
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, NULL, true);
	ts_fair_queue_wait(&indexer->inspections, &ticket);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	struct brief_run run = { "glance",
				 .files = { &(struct ts_indexer_input){ "program", fd }, 1, 1 } };
	struct ts_error *err = run_in_memory(indexer, run, ts_indexer_limits(indexer), &text);
	return err ? err : parse_info(ts_buffer_view(&text), ret);
}

static struct ts_error *end_if_cancelled(void *context)
{
	(void)context;
	return ts_cancel_check();
}

struct ts_error *ts_indexer_index_early(struct ts_indexer *indexer, const char *space,
					const struct ts_plan *plan,
					const struct ts_indexer_input_vector *inputs,
					struct ts_text addresses, struct ts_buffer *out)
{
	/* Compressed sections are inflated whole. */
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, NULL, is_small(plan));
	ticket.memory = size_of(plan) * MEMORY_A_BYTE;
	ts_fair_queue_wait(&indexer->indexings, &ticket);
	struct ts_child_limits limits = ts_indexer_limits(indexer);
	limits.watch = end_if_cancelled;
	return run_in_memory(indexer,
			     (struct brief_run){ "index", *inputs, "addresses", addresses }, limits,
			     out);
}

struct ts_error *ts_indexer_demangle(struct ts_indexer *indexer, const char *space,
				     const struct ts_string_set *names, struct ts_buffer *out)
{
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, space, true);
	ts_fair_queue_wait(&indexer->inspections, &ticket);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer list = { 0 };
	for (size_t i = 0; i < ts_string_set_size(names); i++) {
		ts_buffer_string(&list, ts_string_set_get(names, i).data);
		ts_buffer_char(&list, '\0');
	}
	struct brief_run run = { "demangle", .role = "names", .bytes = ts_buffer_view(&list) };
	return list.failed ? &ts_enomem
			   : run_in_memory(indexer, run, ts_indexer_limits(indexer), out);
}

static struct ts_error *probe(const struct ts_indexer *indexer, struct ts_sandbox_layers *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	ts_cleanup_json json_t *found = NULL;
	struct ts_error *err;
	struct ts_child_limits limits = { .timeout = PROBE_TIMEOUT,
					  .memory = PROBE_MEMORY,
					  .stop_fd = indexer->stop_fd };
	if ((err = run_in_memory(indexer, (struct brief_run){ .mode = "probe" }, limits, &text)) ||
	    (err = ts_json_parse(ts_buffer_view(&text), NULL, NULL, &found)))
		return err;
	if (!json_object_get(found, "seccomp"))
		return nonsense();
	*ret = (struct ts_sandbox_layers){
		.no_new_privs = json_is_true(json_object_get(found, "no_new_privs")),
		.landlock = json_is_true(json_object_get(found, "landlock")),
		.seccomp = json_is_true(json_object_get(found, "seccomp")),
		.rlimits = json_is_true(json_object_get(found, "rlimits"))
	};
	return NULL;
}

struct ts_error *ts_indexer_probe(struct ts_indexer *indexer, struct ts_sandbox_layers *ret)
{
	TS_HOLD(&indexer->probe_lock);
	struct ts_error *err = indexer->is_probed ? NULL : probe(indexer, &indexer->layers);
	indexer->is_probed = !err;
	*ret = indexer->layers;
	return ts_error_prefix(err, "cannot probe the sandbox");
}
