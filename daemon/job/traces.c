/* Stores, opens, describes and sends traces. */
#include "daemon/job/traces.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/job/frame_patterns.h"
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/trace_cache.h"
#include "daemon/job/trace_modules.h"
#include "daemon/job/trace_notes.h"
#include "daemon/job/writers.h"
#include "daemon/store/notes.h"
#include "daemon/store/spaces.h"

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
	struct ts_store *store = request->service->store;
	struct ts_id parsed;
	ts_cleanup_error struct ts_error *fault = ts_id_parse(ts_text_of(id), &parsed);
	id = fault ? id : parsed.text;
	struct ts_error *err = ts_catalog_find(store, space, TS_FILE_TRACE, id, ret);
	if (!err && !*ret)
		err = ts_notes_follow_link(store, space, !caller->is_anonymous, id, ret);
	if (err || *ret)
		return err;
	return ts_error_format(TS_ERROR_NOT_FOUND,
			       "no trace is stored under %.80s, or shared with you; POST it to "
			       "/v1/traces, or ask its owner to share it",
			       id);
}

void ts_hash_stored_trace(struct ts_hasher *hasher, const struct ts_file *trace)
{
	ts_hasher_field(hasher, trace ? trace->digest.text : "");
	if (!trace)
		return;
	ts_hasher_field(hasher, trace->space);
	ts_hasher_field(hasher, trace->name);
	ts_hasher_field(hasher, trace->bindings);
}

bool ts_is_colleagues(const struct ts_file *trace)
{
	return !trace->own && strcmp(trace->space, TS_SHARED_SPACE) != 0;
}

struct ts_error *ts_refuse_colleague(const struct ts_file *trace)
{
	if (!ts_is_colleagues(trace))
		return NULL;
	return ts_error_format(
		TS_ERROR_FORBIDDEN,
		"%s has shared this trace only to be read; download it to have a copy "
		"of your own",
		trace->space);
}

bool ts_may_edit_trace(const struct ts_caller *caller, const struct ts_file *trace)
{
	return ts_may_delete(caller, trace->space) ||
	       (caller->publishes && strcmp(trace->space, TS_SHARED_SPACE) == 0 &&
		strcmp(trace->owner, caller->name) == 0);
}

void ts_write_trace_notes(struct ts_json *json, const struct ts_caller *caller,
			  const struct ts_file *trace)
{
	struct ts_digest link = ts_link_id(trace->space, trace->digest.text);
	ts_json_string(json, "title", trace->title);
	ts_json_string(json, "link_id", trace->has_link ? link.text : NULL);
	ts_json_bool(json, "shared", trace->shared_at);
	bool is_own = trace->own && ts_may_delete(caller, trace->space);
	const struct {
		const char *name;
		bool is_allowed;
	} actions[] = {
		{ "download", !caller->lacks_session || trace->keep },
		{ "edit", ts_may_edit_trace(caller, trace) },
		{ "keep", is_own && (!trace->keep || caller->publishes) },
		{ "share", !caller->is_anonymous && !ts_is_colleagues(trace) },
		{ "revoke", is_own && trace->shared_at },
		{ "delete", ts_may_delete(caller, trace->space) },
	};
	ts_json_begin_array(json, "can");
	for (size_t i = 0; i < TS_ARRAY_SIZE(actions); i++)
		if (actions[i].is_allowed)
			ts_json_string(json, NULL, actions[i].name);
	ts_json_end_array(json);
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
	/* As another kind, its bytes would be other addresses in the owner's binaries. */
	if (kind && strcmp(kind, file->info->kind_name) != 0 && (err = ts_refuse_colleague(file)))
		return ts_error_prefix(err, "kind");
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

struct description {
	const char *id, *name;
	const struct ts_trace *trace;
	const struct ts_file *file; /* NULL if it is not stored. */
	struct ts_patterns *excluded;
};

static struct ts_error *describe(const struct ts_request *request, struct ts_reply *reply,
				 struct description description)
{
	const struct ts_trace *trace = description.trace;
	const struct ts_file *file = description.file;
	ts_cleanup_json json_t *bindings = NULL;
	struct ts_error *err = file ? ts_notes_parse_bindings(file->bindings, &bindings) : NULL;
	if (err)
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "trace_id", description.id);
	ts_json_string(&json, "name", description.name ? description.name : "");
	ts_json_string(&json, "kind", trace->reader->kind);
	ts_json_number(&json, "size", trace->size);
	ts_json_bool(&json, "keep", file && file->keep);
	if (file) {
		ts_json_string(&json, "space", file->space);
		ts_write_trace_notes(&json, &request->caller, file);
	}
	if (file && ts_is_colleagues(file))
		ts_json_string(&json, "shared_by", file->space);
	ts_write_trace_uses(&json, trace);
	ts_write_trace_values(&json, trace);
	if ((err = ts_write_trace_modules(&json, trace, description.excluded, bindings)))
		return err;
	ts_warnings_merge(&reply->warnings, NULL, &trace->warnings);
	ts_warnings_write_json(&reply->warnings, &json);
	return ts_reply_end_json(reply, &json);
}

/* Who cannot delete a published trace may neither rename it nor have it read as another kind. */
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

/* Only a trace that is published from the caller's own row, @p source, takes its binaries along. */
static struct ts_error *add_trace(struct ts_request *request, struct ts_reply *reply,
				  struct ts_spool *spool, struct ts_new_file file,
				  const struct ts_file *source, const char *title)
{
	const struct ts_caller *caller = &request->caller;
	const char *digest = spool->digest.text;
	ts_cleanup(ts_file_destroyp) struct ts_file *published = NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *earlier = NULL;
	file.only_mends = caller->is_anonymous;
	file.is_guest = caller->is_guest;
	struct ts_error *err = file.keep && !ts_may_delete(caller, file.space)
				       ? spare_published(request, spool, &file, &published)
				       : NULL;
	if (!file.keep && caller->lacks_session)
		file.name = NULL;
	if (err || (err = ts_catalog_add(request->service->store, spool, &file)) ||
	    (file.keep && !caller->publishes &&
	     (err = ts_catalog_find(request->service->store, file.space, file.type, digest,
				    &earlier))) ||
	    (err = ts_keep_notes(request, reply, file.space, digest, source ? source : earlier,
				 title)))
		return err;
	if (file.keep && caller->publishes)
		ts_drop_cached_copy(request, file.type, digest);
	return NULL;
}

static struct ts_error *publish_trace(struct ts_request *request, struct ts_reply *reply,
				      const struct ts_file *own, const struct ts_origin *origin)
{
	if (request->caller.lacks_session)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s was sent without a Tracesym-Session, so it is nobody's "
				       "to keep; upload it again",
				       own->digest.text);
	struct ts_new_file file = { .space = TS_SHARED_SPACE,
				    .type = TS_FILE_TRACE,
				    .name = *own->name ? own->name : NULL,
				    .keep = true,
				    .info = own->info,
				    .origin = origin };
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = ts_spool_stored_file(request, file.space, own, &spool);
	return err ? err : add_trace(request, reply, spool, file, own, NULL);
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
	const char *name = ts_upload_name(request), *title = ts_read_title(&request->options);
	struct ts_labels labels = { "" };
	struct ts_origin origin = ts_read_origin(request, keep, &labels);
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *excluded = NULL;
	ts_read_patterns(&request->options, "exclude_module", &excluded);
	ts_cleanup(ts_string_vector_deinit) struct ts_string_vector patterns = { 0 };
	ts_read_frame_patterns(&request->options, &patterns);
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
	if ((err = ts_open_part_with_patterns(part, kind, &patterns, &trace)))
		return err;
	if (needs_frames && trace->is_plain_text)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "this text has no stack frames, and is no trace of a known "
				       "kind; check that it is the right file, and all of it");
	struct description description = { part->spool->digest.text, ts_part_label(part, name),
					   trace, .excluded = excluded };
	if (!store)
		return describe(request, reply, description);
	ts_cleanup_free struct ts_file_info *info = NULL;
	if ((err = ts_file_info_of_kind(trace->reader->kind, &info)))
		return err;
	struct ts_new_file file = { .space = keep ? ts_data_space(&request->caller)
						  : request->caller.space,
				    .type = TS_FILE_TRACE,
				    .name = ts_part_label(part, name),
				    .keep = keep,
				    .info = info,
				    .origin = &origin };
	ts_cleanup(ts_file_destroyp) struct ts_file *stored = NULL; /* It may be data already. */
	if ((err = add_trace(request, reply, part->spool, file, NULL, title)) ||
	    (err = ts_catalog_find(request->service->store, file.space, file.type,
				   part->spool->digest.text, &stored)))
		return err;
	/* It was looked for in the space that it went to, which need not be the caller's. */
	if (stored)
		stored->own = strcmp(stored->space, request->caller.space) == 0;
	description.file = stored;
	err = describe(request, reply, description);
	if (!keep && !patterns.size)
		ts_trace_cache_put(request->service->traces, &part->spool->digest, ts_steal(trace));
	return err;
}

static struct ts_error *describe_stored(struct ts_request *request, struct ts_reply *reply,
					const char *id, const char *kind,
					const struct ts_string_vector *patterns,
					struct ts_patterns *excluded)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	struct ts_error *err;
	if ((err = ts_open_stored_trace(request, id, kind, &file, &trace)) ||
	    (err = ts_apply_frame_patterns(patterns, &trace)))
		return err;
	err = describe(request, reply,
		       (struct description){ id, file->name, trace, file, excluded });
	if (!patterns->size)
		ts_trace_cache_put(request->service->traces, &file->digest, ts_steal(trace));
	return err;
}

struct ts_error *ts_describe_stored_trace(struct ts_request *request, struct ts_reply *reply,
					  const char *id)
{
	return describe_stored(request, reply, id, NULL, &(struct ts_string_vector){ 0 }, NULL);
}

/* Sets @p link if the caller has only a bare copy in the cache, and another has notes. */
static struct ts_error *find_better_copy(const struct ts_request *request, struct ts_digest *link)
{
	struct ts_store *store = request->service->store;
	const char *id = request->id.text;
	ts_cleanup(ts_file_destroyp) struct ts_file *own = NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *other = NULL;
	struct ts_error *err;
	if ((err = ts_find_stored_trace(request, id, &own)) || own->keep || own->has_link ||
	    (err = ts_catalog_find(store, TS_SHARED_SPACE, TS_FILE_TRACE, id, &other)) ||
	    (!other && (err = ts_notes_follow_link(store, request->caller.space,
						   !request->caller.is_anonymous, id, &other))))
		return err;
	if (other && other->has_link)
		*link = ts_link_id(other->space, id);
	return NULL;
}

struct ts_error *ts_describe_trace(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_options *options = &request->options;
	const char *kind = ts_options_string(options, "kind", NULL);
	bool prefers_shared = ts_options_bool(options, "prefer_shared", false);
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *excluded = NULL;
	ts_read_patterns(options, "exclude_module", &excluded);
	ts_cleanup(ts_string_vector_deinit) struct ts_string_vector patterns = { 0 };
	ts_read_frame_patterns(options, &patterns);
	struct ts_digest link = { "" };
	struct ts_error *err;
	if ((err = ts_options_finish(options)) ||
	    (prefers_shared && (err = find_better_copy(request, &link))))
		return err;
	return describe_stored(request, reply, *link.text ? link.text : request->id.text, kind,
			       &patterns, excluded);
}

struct ts_error *ts_keep_trace(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_store *store = request->service->store;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_labels labels = { "" };
	struct ts_origin origin = ts_read_origin(request, true, &labels);
	ts_request_deadline(request); /* For its binaries, later. */
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_find_stored_trace(request, request->id.text, &file)) ||
	    (err = ts_refuse_colleague(file)) || (err = ts_catalog_verify(store, file)))
		return err;
	reply->head.outcome = TS_OUTCOME_EMPTY;
	if (file->own && request->caller.publishes)
		return publish_trace(request, reply, file, &origin);
	/* A trace in the shared space is data already, so keeping it only renews it. */
	if (!file->own && !request->caller.publishes)
		return *labels.text
			       ? ts_error_format(TS_ERROR_FORBIDDEN,
						 "the trace is in the shared space; only a token "
						 "that publishes can label it")
			       : NULL;
	err = ts_catalog_keep(store, file, &origin);
	return err ? err
		   : ts_keep_notes(request, reply, file->space, file->digest.text, file, NULL);
}

struct ts_error *ts_send_trace(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup_close int fd = -1;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_find_stored_trace(request, request->id.text, &file)))
		return err;
	if (request->caller.lacks_session && !file->keep)
		return ts_error_format(TS_ERROR_NOT_FOUND,
				       "no trace is kept under %s; send the Tracesym-Session with "
				       "which it was uploaded",
				       request->id.text);
	if ((err = ts_catalog_open(request->service->store, file, &fd)))
		return err;
	char *name = strdup(*file->name ? file->name : file->digest.text);
	if (!name)
		return &ts_enomem;
	ts_catalog_touch(request->service->store, file);
	reply->file = (struct ts_reply_file){ name,
					      ts_steal_fd(&fd),
					      0,
					      file->size,
					      file->uploaded_at / TS_MICROSECONDS_A_SECOND,
					      .is_revocable = true };
	return NULL;
}
