/* Stores and describes binaries. */
#include "daemon/job/binaries.h"

#include "common/log.h"
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/wants.h"

static bool is_kept_whole(const struct ts_plan *plan)
{
	ts_vector_for_each (file, &plan->files)
		if ((*file)->own && !(*file)->keep)
			return false;
	return plan->named->keep;
}

static struct ts_error *describe(struct ts_reply *reply, const struct ts_plan *plan,
				 const char *status)
{
	struct ts_json json = ts_reply_begin_json(reply);
	if (status)
		ts_json_string(&json, "status", status);
	ts_write_binary_file(&json, plan->named, is_kept_whole(plan));
	ts_write_builds(&json, plan->labelled ? plan->labelled : plan->named);
	ts_json_begin_array(&json, "has");
	for (enum ts_feature i = 0; i < TS_FEATURE_COUNT; i++)
		if (ts_plan_has(plan, i))
			ts_json_string(&json, NULL, ts_feature_names[i]);
	ts_json_end_array(&json);
	ts_write_wants(&json, "wants", &plan->wants);
	ts_write_wants(&json, "unconfirmed", &plan->unconfirmed);
	ts_warnings_merge(&reply->warnings, NULL, &plan->warnings);
	ts_warnings_write_json(&reply->warnings, &json);
	return ts_reply_end_json(reply, &json);
}

struct binary_upload {
	struct ts_request *request;
	struct ts_reply *reply;
	const char *space; /* Where the files go, and whose view the reply describes. */
	bool keep, index;
	bool verifies; /* The reply vouches for stored files that the request did not bring. */
	int64_t deadline;
	struct ts_origin origin;
};

static struct binary_upload read_options(struct ts_request *request, struct ts_reply *reply,
					 struct ts_labels *labels)
{
	struct binary_upload upload = { .request = request, .reply = reply };
	upload.keep = ts_options_bool(&request->options, "keep", true);
	upload.space = upload.keep ? ts_data_space(&request->caller) : request->caller.space;
	upload.index = ts_options_bool(&request->options, "index", true);
	upload.deadline = ts_request_deadline(request);
	upload.origin = ts_read_origin(request, upload.keep, labels);
	return upload;
}

static struct ts_error *find_plan(const struct binary_upload *upload, const char *id,
				  struct ts_plan **ret)
{
	const struct ts_request *request = upload->request;
	return ts_resolver_plan(request->service->resolver, upload->space, id, upload->deadline,
				ret);
}

static struct ts_error *find_owner(const struct binary_upload *upload, const char *id,
				   struct ts_plan **ret)
{
	return ts_resolver_plan_owner(upload->request->service->resolver, upload->space, id,
				      upload->deadline, ret);
}

static struct ts_error *add_file(const struct binary_upload *upload, struct ts_spool *spool,
				 const char *name, const struct ts_plan *owner)
{
	const struct ts_request *request = upload->request;
	struct ts_upload file = { .space = upload->space,
				  .name = name,
				  .keep = upload->keep,
				  .origin = &upload->origin,
				  .companion_of = owner,
				  .is_anonymous = upload->keep && request->caller.is_anonymous,
				  .is_guest = request->caller.is_guest,
				  .warnings = &upload->reply->warnings,
				  .deadline = upload->deadline };
	return ts_resolver_add(request->service->resolver, spool, &file);
}

static struct ts_error *add_part(const struct binary_upload *upload, const struct ts_part *part,
				 const char *name, const struct ts_plan *owner)
{
	struct ts_error *err = add_file(upload, part->spool, ts_part_label(part, name), owner);
	if (!err && upload->keep && upload->request->caller.publishes)
		ts_drop_cached_copy(upload->request, TS_FILE_BINARY, part->spool->digest.text);
	if (err && err->code == TS_ERROR_CONFLICT) {
		/* The companion of a file that is known to conflict is bound to conflict too. */
		if (owner && owner->named->conflicting) {
			ts_error_destroy(err);
			return NULL;
		}
		upload->reply->stored_digest = part->spool->digest;
	}
	return *part->file_name ? ts_error_prefix(err, "%s", part->file_name) : err;
}

/* One companion may be wanted only by another, so those that do not fit get further turns. */
static struct ts_error *add_companions(const struct binary_upload *upload, const char *id,
				       size_t first, const char *name)
{
	struct ts_part_vector *parts = &upload->request->parts;
	if (first < parts->size && !upload->keep && upload->request->caller.lacks_session)
		return ts_error_format(
			TS_ERROR_FORBIDDEN,
			"a companion that is not kept would change the answers of all anonymous "
			"callers; "
			"send it along with the job, or add the header `Tracesym-Session: SECRET`");
	/* What the binary wants may depend on a companion that has only just come. */
	if (first < parts->size)
		ts_error_destroy(ts_catalog_sync(upload->request->service->store, 0));
	while (first < parts->size) {
		ts_cleanup(ts_plan_releasep) struct ts_plan *owner = NULL;
		ts_cleanup_error struct ts_error *mismatch = NULL;
		struct ts_error *err = find_owner(upload, id, &owner);
		size_t first_before = first;
		for (size_t i = first; !err && i < parts->size; i++) {
			struct ts_part part = parts->data[i];
			if (!(err = add_part(upload, &part, name, owner))) {
				parts->data[i] = parts->data[first];
				parts->data[first++] = part;
			} else if (err->code == TS_ERROR_MISMATCH) {
				ts_error_destroy(mismatch);
				mismatch = ts_steal(err);
			}
		}
		if (err || first == first_before)
			return err ? err : ts_steal(mismatch);
	}
	return NULL;
}

static struct ts_error *keep_file(const struct binary_upload *upload, const struct ts_plan *plan,
				  const struct ts_file *file)
{
	const struct ts_request *request = upload->request;
	bool was_sent = request->parts.size &&
			strcmp(request->parts.data[0].spool->digest.text, file->digest.text) == 0;
	struct ts_error *err = upload->verifies && !was_sent
				       ? ts_catalog_verify(request->service->store, file)
				       : NULL;
	/* The next plan lacks a lost file, so the reply asks for it. */
	if (err || !file->own)
		return ts_error_unless(err, TS_ERROR_MISSING);
	/* A companion may come after its program, and with other labels or none. */
	struct ts_origin origin = upload->origin;
	if (file != plan->program && plan->program->own && plan->program->build_count)
		origin.serves = plan->program->digest.text;
	return ts_catalog_keep(request->service->store, file, &origin);
}

/* Data must not depend on companions that an earlier job left in the cache, or that
 * would reach the end of their retention before it. */
static struct ts_error *keep_companions(const struct binary_upload *upload, const char *id)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err = find_plan(upload, id, &plan);
	for (size_t i = 0; !err && i < plan->files.size; i++)
		err = keep_file(upload, plan, plan->files.data[i]);
	return err;
}

static struct ts_error *index_and_describe(const struct binary_upload *upload, const char *id)
{
	const struct ts_request *request = upload->request;
	struct ts_reply *reply = upload->reply;
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err = upload->keep ? keep_companions(upload, id) : NULL;
	if (err || (err = find_plan(upload, id, &plan)) || !upload->index ||
	    !ts_file_info_stands_alone(plan->named->info))
		return err ? err : describe(reply, plan, "ok");

	ts_cleanup(ts_binary_close) struct ts_binary binary;
	err = ts_binary_open(&binary, request->service->resolver, upload->space, id,
			     upload->deadline);
	if (!err) {
		ts_warnings_merge(&reply->warnings, NULL, binary.index_warnings);
		return describe(reply, binary.plan, "ok");
	}
	if (err->code != TS_ERROR_PENDING)
		return err;
	ts_error_destroy(err);
	reply->head.outcome = TS_OUTCOME_ACCEPTED;
	return describe(reply, plan, "pending");
}

static struct ts_error *is_own_file(const struct binary_upload *upload, const char *digest,
				    bool *ret)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err = ts_catalog_find(upload->request->service->store, upload->space,
					       TS_FILE_BINARY, digest, &file);
	/* If the store cannot say, it may be. */
	*ret = err || (file && file->own);
	return ts_error_unless(err, TS_ERROR_UNAVAILABLE);
}

/* An anonymous upload may only have mended a lost file that a token had published. */
static struct ts_error *withdraw(const struct binary_upload *upload, const char *digest)
{
	const struct ts_service *service = upload->request->service;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err =
		ts_catalog_find(service->store, upload->space, TS_FILE_BINARY, digest, &file);
	if (!file ||
	    (upload->request->caller.is_anonymous && file->keep && !file->info->is_anonymous))
		return err;
	bool found;
	return ts_resolver_remove(service->resolver,
				  (struct ts_removal){ upload->space, .id = digest }, &found);
}

struct ts_error *ts_upload_binary(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_labels labels = { "" };
	struct binary_upload upload = read_options(request, reply, &labels);
	upload.verifies = true;
	const char *name = ts_upload_name(request);
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_require_file(request, "binary")))
		return err;
	const char *digest = request->parts.data[0].spool->digest.text;
	bool was_stored;
	if ((err = is_own_file(&upload, digest, &was_stored)) ||
	    (err = add_part(&upload, &request->parts.data[0], name, NULL)))
		return err;
	if ((err = add_companions(&upload, digest, 1, NULL))) {
		/* The file is sound and stays: another upload of it may have been acknowledged. */
		if (!*reply->stored_digest.text)
			reply->stored_digest = request->parts.data[0].spool->digest;
		return err;
	}
	err = index_and_describe(&upload, digest);
	/* A file that cannot be indexed must not displace an older one under its build-id. */
	if (err && !was_stored && ts_error_code_status(err->code) == 422)
		ts_log_error(withdraw(&upload, digest));
	return err;
}

struct ts_error *ts_add_companions(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_labels labels = { "" };
	struct binary_upload upload = read_options(request, reply, &labels);
	const char *name = ts_upload_name(request);
	bool describes = ts_options_bool(&request->options, "describe", true);
	if (name && request->parts.size > 1)
		ts_options_refuse(&request->options,
				  "name is for one file; give each part a file name instead");
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_require_file(request, "companion file")))
		return err;
	/* Without labels of their own, they come and go with the binary. */
	if (upload.keep && !*labels.text && !(err = find_owner(&upload, request->id.text, &plan)))
		upload.origin.companion_of = plan->named->digest.text;
	if (err || (err = add_companions(&upload, request->id.text, 0, name)))
		return err;
	if (describes)
		return index_and_describe(&upload, request->id.text);
	reply->head.outcome = TS_OUTCOME_EMPTY;
	return NULL;
}

static bool publishes(const struct binary_upload *upload)
{
	return strcmp(upload->space, TS_SHARED_SPACE) == 0;
}

/* Whether a file would be kept on other terms than if the caller had just uploaded it. */
static bool needs_copy(const struct binary_upload *upload, const struct ts_plan *plan,
		       const struct ts_file *file)
{
	const struct ts_caller *caller = &upload->request->caller;
	bool is_named = file == plan->named, is_anonymous = file->info->is_anonymous;
	/* Shared data may be deleted or expire, and a user has no say in that. */
	if (!publishes(upload))
		return !file->own && file->keep && (is_named || !is_anonymous);
	return file->own || (is_named && is_anonymous && !caller->is_anonymous);
}

static struct ts_error *copy_file(const struct binary_upload *upload, const struct ts_file *file,
				  const struct ts_plan *owner)
{
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = ts_spool_stored_file(upload->request, upload->space, file, &spool);
	if (err || !spool)
		return err;
	return ts_error_unless(add_file(upload, spool, *file->name ? file->name : NULL, owner),
			       TS_ERROR_CONFLICT);
}

/* Brings the binary's files into the upload's space. */
static struct ts_error *copy_files(const struct binary_upload *upload, const char *id)
{
	const struct ts_request *request = upload->request;
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_cleanup(ts_plan_releasep) struct ts_plan *owner = NULL;
	struct ts_error *err;
	if ((err = ts_resolver_plan(request->service->resolver, request->caller.space, id,
				    upload->deadline, &plan)) ||
	    (needs_copy(upload, plan, plan->named) && (err = copy_file(upload, plan->named, NULL))))
		return err;
	ts_vector_for_each (file, &plan->files) {
		if (*file == plan->named || !needs_copy(upload, plan, *file))
			continue;
		if ((!owner && (err = find_owner(upload, plan->named->digest.text, &owner))) ||
		    (err = copy_file(upload, *file, owner)))
			return err;
		/* Only a debug file makes the binary want further files. */
		if (*file == plan->debug)
			ts_plan_release(ts_steal(owner));
	}
	ts_vector_for_each (file, &plan->files)
		if ((*file)->own && publishes(upload))
			ts_drop_cached_copy(request, TS_FILE_BINARY, (*file)->digest.text);
	return NULL;
}

struct ts_error *ts_keep_binary(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_labels labels = { "" };
	struct binary_upload upload = { .request = request,
					.reply = reply,
					.space = ts_data_space(&request->caller),
					.keep = true,
					.verifies = true,
					.deadline = ts_request_deadline(request) };
	upload.origin = ts_read_origin(request, true, &labels);
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_catalog_sync(request->service->store, 0)) ||
	    (!request->caller.lacks_session && (err = copy_files(&upload, request->id.text))))
		return err;
	return index_and_describe(&upload, request->id.text);
}

struct ts_error *ts_keep_binary_in(struct ts_request *request, struct ts_reply *reply,
				   const char *space, const char *id,
				   const struct ts_origin *origin, struct ts_string_set *kept)
{
	struct binary_upload upload = { request,
					reply,
					space,
					.keep = true,
					.deadline = ts_request_deadline(request),
					.origin = *origin };
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err;
	if ((!request->caller.lacks_session && (err = copy_files(&upload, id))) ||
	    (err = find_plan(&upload, id, &plan)))
		return err;
	ts_vector_for_each (file, &plan->files) {
		if ((err = keep_file(&upload, plan, *file)))
			return err;
		if (ts_string_set_add(kept, ts_text_of((*file)->digest.text)) == TS_NOT_FOUND)
			return &ts_enomem;
	}
	return NULL;
}

struct ts_error *ts_describe_binary(struct ts_request *request, struct ts_reply *reply)
{
	int64_t deadline = ts_request_deadline(request);
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_resolver_plan(request->service->resolver, request->caller.space,
				    request->id.text, deadline, &plan)))
		return err;
	return describe(reply, plan, NULL);
}
