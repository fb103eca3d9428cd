/* Stores, opens, describes and removes traces. */
#include "daemon/job/traces.h"
#include "daemon/job/publishing.h"
#include "daemon/store/spaces.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/job/jobs.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/trace_cache.h"
#include "daemon/job/trace_modules.h"
#include "daemon/job/writers.h"

struct ts_error *ts_open_trace_part(const struct ts_part *part, const char *kind,
				    struct ts_trace **ret)
{
	int fd = part->refusal ? 0 : fcntl(part->spool->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return ts_error_errno(errno, "cannot read the trace");
	struct ts_error *err =
		part->refusal ? ts_error_copy(part->refusal) : ts_trace_open(fd, kind, ret);
	return *part->file_name ? ts_error_prefix(err, "%s", part->file_name) : err;
}

struct ts_error *ts_find_stored_trace(const struct ts_request *request, const char *id,
				      struct ts_file **ret)
{
	const struct ts_caller *caller = &request->caller;
	/* A job's own space holds only the binaries that it brought. */
	const char *space = caller->lacks_session ? TS_ANONYMOUS_SPACE : caller->space;
	struct ts_error *err =
		ts_catalog_find(request->service->store, space, TS_FILE_TRACE, id, ret);
	if (err || *ret)
		return err;
	return ts_error_format(TS_ERROR_NOT_FOUND,
			       "no trace is stored under %.80s; POST it to /v1/traces", id);
}

struct ts_error *ts_open_stored_trace(struct ts_request *request, const char *id, const char *kind,
				      struct ts_file **file_ret, struct ts_trace **ret)
{
	struct ts_store *store = request->service->store;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err;
	if ((err = ts_find_stored_trace(request, id, &file)) ||
	    (err = ts_request_add_input(request, file->size)))
		return err;
	if (!kind)
		kind = file->info->kind_name;
	int fd;
	if (!(*ret = ts_trace_cache_take(request->service->traces, file->digest.text, kind)) &&
	    ((err = ts_catalog_open(store, file, &fd)) || (err = ts_trace_open(fd, kind, ret))))
		return err;
	ts_catalog_touch(store, file);
	*file_ret = ts_steal(file);
	return NULL;
}

static struct ts_error *describe(struct ts_reply *reply, const struct ts_digest *digest,
				 const char *name, bool keep, const struct ts_trace *trace,
				 struct ts_patterns *excluded)
{
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "trace_id", digest->text);
	ts_json_string(&json, "name", name ? name : "");
	ts_json_string(&json, "kind", trace->reader->kind);
	ts_json_number(&json, "size", trace->size);
	ts_json_bool(&json, "keep", keep);
	ts_write_trace_uses(&json, trace);
	ts_write_trace_values(&json, trace);
	struct ts_error *err = ts_write_trace_modules(&json, trace, excluded);
	if (err)
		return err;
	ts_warnings_write_json(&trace->warnings, &json);
	return ts_reply_end_json(reply, &json);
}

/* An anonymous caller may neither rename a published trace nor have it read as another kind. */
static struct ts_error *spare_published(const struct ts_request *request,
					const struct ts_spool *spool, struct ts_new_file *file,
					struct ts_file **published_ret)
{
	struct ts_error *err = ts_catalog_find(request->service->store, file->space, file->type,
					       spool->digest.text, published_ret);
	if (err || !*published_ret)
		return err;
	file->name = NULL;
	file->info = (*published_ret)->info;
	return NULL;
}

static struct ts_error *add_trace(const struct ts_request *request, struct ts_spool *spool,
				  struct ts_new_file file)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *published = NULL;
	file.only_mends = request->caller.is_anonymous;
	file.is_guest = request->caller.is_guest;
	struct ts_error *err = file.keep && request->caller.is_anonymous
				       ? spare_published(request, spool, &file, &published)
				       : NULL;
	if (!file.keep && request->caller.lacks_session)
		file.name = NULL;
	if (!err && !(err = ts_catalog_add(request->service->store, spool, &file)) && file.keep)
		ts_drop_cached_copy(request, file.type, spool->digest.text);
	return err;
}

static struct ts_error *publish_trace(const struct ts_request *request,
				      const struct ts_file *cached)
{
	if (request->caller.lacks_session)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s was sent without a Tracesym-Session, so it is nobody's "
				       "to keep; upload it again",
				       cached->digest.text);
	struct ts_new_file file = { .space = TS_SHARED_SPACE,
				    .type = TS_FILE_TRACE,
				    .name = *cached->name ? cached->name : NULL,
				    .keep = true,
				    .info = cached->info };
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = ts_spool_stored_file(request, cached, &spool);
	return err ? err : add_trace(request, spool, file);
}

struct ts_error *ts_upload_trace(struct ts_request *request, struct ts_reply *reply)
{
	bool store = ts_options_bool(&request->options, "store", true);
	bool keep = ts_options_bool(&request->options, "keep", store);
	if (keep && !store)
		ts_options_refuse(
			&request->options,
			"a trace that is not stored cannot be kept; leave out keep or store");
	const char *kind = ts_options_string(&request->options, "kind", NULL);
	bool needs_frames = ts_options_bool(&request->options, "needs_frames", false);
	const char *name = ts_upload_name(request);
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *excluded = NULL;
	ts_read_patterns(&request->options, "exclude_module", &excluded);
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_require_file(request, "trace")))
		return err;
	if (request->parts.size > 1)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "the request has %zu files; send one trace at a time",
				       request->parts.size);
	const struct ts_part *part = &request->parts.data[0];
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	if ((err = ts_open_trace_part(part, kind, &trace)))
		return err;
	if (needs_frames && trace->is_plain_text)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "this text has no stack frames, and is no trace of a known "
				       "kind; check that it is the right file, and all of it");
	if (!store)
		return describe(reply, &part->spool->digest, ts_part_label(part, name), false,
				trace, excluded);
	ts_cleanup_free struct ts_file_info *info = NULL;
	if ((err = ts_file_info_of_kind(trace->reader->kind, &info)))
		return err;
	struct ts_new_file file = { .space = keep ? ts_data_space(&request->caller)
						  : request->caller.space,
				    .type = TS_FILE_TRACE,
				    .name = ts_part_label(part, name),
				    .keep = keep,
				    .info = info };
	ts_cleanup(ts_file_destroyp) struct ts_file *stored = NULL; /* It may be data already. */
	if ((err = add_trace(request, part->spool, file)) ||
	    (err = ts_catalog_find(request->service->store, file.space, file.type,
				   part->spool->digest.text, &stored)))
		return err;
	err = describe(reply, &part->spool->digest, file.name, stored && stored->keep, trace,
		       excluded);
	if (!keep)
		ts_trace_cache_put(request->service->traces, &part->spool->digest, ts_steal(trace));
	return err;
}

struct ts_error *ts_describe_trace(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_open_stored_trace(request, request->id.text, NULL, &file, &trace)))
		return err;
	err = describe(reply, &file->digest, file->name, file->keep, trace, NULL);
	ts_trace_cache_put(request->service->traces, &file->digest, ts_steal(trace));
	return err;
}

struct ts_error *ts_keep_trace(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_find_stored_trace(request, request->id.text, &file)) ||
	    (err = ts_catalog_verify(request->service->store, file)))
		return err;
	reply->head.outcome = TS_OUTCOME_EMPTY;
	if (file->own && request->caller.publishes)
		return publish_trace(request, file);
	/* A trace in the shared space is data already, so keeping it only renews it. */
	return file->own || request->caller.publishes
		       ? ts_catalog_keep(request->service->store, ts_data_space(&request->caller),
					 file)
		       : NULL;
}

struct ts_error *ts_delete_trace(struct ts_request *request, struct ts_reply *reply)
{
	ts_lru_remove(ts_lru_get(request->service->traces, request->id.text));
	return ts_delete_files(request, reply, TS_FILE_TRACE);
}
