/* Brings missing binaries and companions from the symbol paths and the debuginfod servers. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/log.h"
#include "daemon/resolve/debuginfod.h"
#include "daemon/resolve/intake.h"
#include "daemon/resolve/internal.h"
#include "daemon/resolve/matching.h"
#include "daemon/resolve/symbol_paths.h"
#include "daemon/resolve/tasks.h"

/* A program leads to its debug file, and that to its dwz and .dwo files. */
enum {
	MAX_ROUNDS = 3
};

struct fetch {
	struct ts_resolver *resolver;
	struct ts_id id;
	struct ts_error *first_error;
	const struct ts_plan *owner; /* Of the files that are being imported by name. */
	bool downloads, added;
};

static void note_outcome(struct fetch *fetch, struct ts_error *err)
{
	if (!err)
		fetch->added = true;
	else if (err->code == TS_ERROR_MISSING || fetch->first_error)
		ts_error_destroy(err);
	else
		fetch->first_error = err;
}

static struct ts_error *add_shared(struct ts_resolver *resolver, struct ts_spool *spool,
				   struct ts_upload upload)
{
	upload.space = TS_SHARED_SPACE;
	ts_cleanup(ts_intake_deinit) struct ts_intake intake = { resolver, spool,
								 .upload = &upload };
	struct ts_error *err = ts_intake_inspect(&intake);
	if (!err)
		err = ts_intake_store(&intake);
	if (!err || err->code != TS_ERROR_CONFLICT)
		return err;
	ts_log_error(err);
	return NULL;
}

static struct ts_error *copy_file(const char *path, uint64_t limit, struct ts_spool *spool)
{
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return ts_error_errno(errno, "cannot open it");
	if ((uint64_t)status.st_size > limit)
		return ts_error_format(TS_ERROR_TOO_LARGE, "it is larger than --max-upload");
	return ts_spool_fill(spool, fd, "it");
}

static bool is_stored(struct ts_store *store, const struct ts_digest *digest)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_log_error(ts_catalog_find(store, TS_SHARED_SPACE, TS_FILE_BINARY, digest->text, &file));
	return file;
}

static void import_file(void *context, const char *path, struct ts_import_record *record)
{
	struct fetch *fetch = context;
	struct ts_resolver *resolver = fetch->resolver;
	struct ts_digest owner =
		fetch->owner ? fetch->owner->program->digest : (struct ts_digest){ "" };
	if (strcmp(record->owner.text, owner.text) == 0 &&
	    (record->refused || is_stored(resolver->store, &record->digest)))
		return;
	struct ts_upload upload = { .name = basename(path), .companion_of = fetch->owner };
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err;
	if (!(err = ts_spool_create(resolver->store, &spool)) &&
	    !(err = copy_file(path, resolver->settings->max_file_size, spool)) &&
	    !(err = add_shared(resolver, spool, upload)))
		record->digest = spool->digest;
	record->owner = owner;
	/* Such a file stays bad until it changes, which is no reason to tell callers to retry. */
	record->refused = err && ts_error_code_status(err->code) < 500;
	if (record->refused)
		ts_log_error(ts_error_prefix(err, "ignoring %s", path));
	else
		note_outcome(fetch, ts_error_prefix(err, "%s in a symbol path", basename(path)));
}

static struct ts_error *accept_download(void *context, struct ts_spool *spool, const char *build_id)
{
	return add_shared(context, spool, (struct ts_upload){ .build_id = build_id });
}

static void download(struct fetch *fetch, const char *build_id, const char *artifact)
{
	struct ts_resolver *resolver = fetch->resolver;
	note_outcome(fetch, ts_debuginfod_download(resolver->debuginfod, resolver->store, build_id,
						   artifact, accept_download, resolver));
}

static void import_named(struct fetch *fetch, const struct ts_plan *owner, const char *name)
{
	fetch->owner = owner;
	ts_symbol_paths_visit(fetch->resolver->symbol_paths, ts_key_of("name", basename(name)).text,
			      import_file, fetch);
}

static void import_build(struct fetch *fetch, const char *build_id)
{
	fetch->owner = NULL;
	ts_symbol_paths_visit(fetch->resolver->symbol_paths, ts_key_of("build-id", build_id).text,
			      import_file, fetch);
}

/* Names only suggest files here. One is taken if its id or checksum is right. */
static void import_wants(struct fetch *fetch, const struct ts_plan *plan)
{
	bool wants_units = false;
	ts_vector_for_each (want, &plan->wants) {
		bool is_unit = strcmp(want->role, "dwo") == 0;
		wants_units |= is_unit;
		if (want->id && !is_unit)
			import_build(fetch, want->id);
		import_named(fetch, plan, want->name);
	}
	for (size_t i = 0; wants_units && i < plan->files.size && i < 2; i++) {
		char package[sizeof(struct ts_id)];
		snprintf(package, sizeof(package), "%s.dwp", plan->files.data[i]->name);
		import_named(fetch, plan, package);
	}
}

static void fetch_round(struct fetch *fetch, const struct ts_plan *plan)
{
	if (plan)
		import_wants(fetch, plan);
	else
		import_build(fetch, fetch->id.text);
	if (fetch->added || !fetch->downloads)
		return;
	if (!plan) {
		download(fetch, fetch->id.text, "debuginfo");
		/* Without the debug file that may exist, the program alone would give poor answers.
		 */
		if (!fetch->first_error)
			download(fetch, fetch->id.text, "executable");
		return;
	}
	ts_vector_for_each (want, &plan->wants)
		if (want->id && strcmp(want->role, "dwo") != 0)
			download(fetch, want->id, "debuginfo");
}

static struct ts_error *run_fetch(void *context, const char *space, void *argument)
{
	struct ts_resolver *resolver = context;
	struct fetch *fetch = argument;
	struct ts_error *err = ts_symbol_paths_rescan(resolver->symbol_paths);
	for (int round = 0; !err && round < MAX_ROUNDS; round++) {
		ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
		fetch->added = false;
		if (!(err = ts_plan_create(resolver->store, space, fetch->id.text, &plan)))
			fetch_round(fetch, plan);
		if (!fetch->added)
			break;
	}
	return err ? err : ts_steal(fetch->first_error);
}

static void destroy_fetch(void *argument)
{
	struct fetch *fetch = argument;
	ts_error_destroy(fetch->first_error);
	free(fetch);
}

struct ts_error *ts_resolver_fetch(struct ts_resolver *resolver, const char *space, const char *id,
				   bool downloads, int64_t deadline)
{
	static const struct ts_task_type fetching = { run_fetch, destroy_fetch };
	struct fetch *fetch = malloc(sizeof(*fetch));
	if (!fetch)
		return &ts_enomem;
	*fetch = (struct fetch){ .resolver = resolver, .downloads = downloads };
	snprintf(fetch->id.text, sizeof(fetch->id), "%s", id);
	/* Another key, since a download may be waiting for the very request that does without. */
	struct ts_key key = ts_key_of(downloads ? "anywhere" : "here", id);
	return ts_tasks_await(resolver->tasks, space, key.text, &fetching, fetch, deadline);
}
