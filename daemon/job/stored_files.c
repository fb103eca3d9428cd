#include "daemon/job/stored_files.h"

#include "daemon/job/publishing.h"
#include <limits.h>

enum {
	DEFAULT_PAGE_SIZE = 100,
	MAX_PAGE_SIZE = 1000
};

const char *ts_upload_name(struct ts_request *request)
{
	const char *name = ts_options_string(&request->options, "name", NULL);
	if (name && strlen(name) > NAME_MAX)
		ts_options_refuse(&request->options, "name is longer than %d bytes; shorten it",
				  NAME_MAX);
	return name;
}

const char *ts_part_label(const struct ts_part *part, const char *name)
{
	const char *base_name = basename(part->file_name);
	if (name)
		return name;
	return *base_name && strlen(base_name) <= NAME_MAX ? base_name : NULL;
}

struct ts_error *ts_require_file(const struct ts_request *request, const char *what)
{
	if (request->parts.size)
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_REQUEST,
		"the request has no %s; send it as the body, as `curl -X POST -T FILE` "
		"does, with any type but application/json",
		what);
}

struct ts_error *ts_list_files(struct ts_request *request, struct ts_reply *reply, const char *type,
			       const char *key, ts_file_writer *write_file)
{
	size_t limit =
		ts_options_integer(&request->options, "limit", DEFAULT_PAGE_SIZE, 1, MAX_PAGE_SIZE);
	const char *after = ts_options_string(&request->options, "after", "");
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_catalog_list(request->service->store, ts_personal_space(&request->caller),
				   type, after, limit + 1, &files)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_begin_array(&json, key);
	for (size_t i = 0; i < files.size && i < limit; i++) {
		ts_json_begin_object(&json, NULL);
		write_file(&json, files.data[i]);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	ts_json_string(&json, "next",
		       files.size > limit ? files.data[limit - 1]->digest.text : NULL);
	return ts_reply_end_json(reply, &json);
}

static struct ts_error *explain_absence(struct ts_request *request, const char *type)
{
	struct ts_store *store = request->service->store;
	const char *id = request->id.text;
	bool is_binary = strcmp(type, TS_FILE_BINARY) == 0;
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err = is_binary ? ts_plan_create(store, TS_SHARED_SPACE, id, &plan)
					 : ts_catalog_find(store, TS_SHARED_SPACE, type, id, &file);
	if (err)
		return err;
	if (plan || file)
		return ts_error_format(
			TS_ERROR_FORBIDDEN,
			"%s is in the shared space; only a publish token can delete it", id);
	return ts_error_format(is_binary ? TS_ERROR_MISSING : TS_ERROR_NOT_FOUND,
			       "no %s is stored under %s; check the id", type, id);
}

struct ts_error *ts_delete_files(struct ts_request *request, struct ts_reply *reply,
				 const char *type)
{
	const struct ts_caller *caller = &request->caller;
	bool was_own = false, was_shared = false;
	struct ts_error *err = ts_options_finish(&request->options);
	if (!err && !caller->lacks_session)
		err = ts_remove_files(request, caller->space, type, request->id.text, &was_own);
	if (!err && caller->publishes && !caller->is_anonymous)
		err = ts_remove_files(request, TS_SHARED_SPACE, type, request->id.text,
				      &was_shared);
	reply->head.outcome = TS_OUTCOME_EMPTY;
	return err || was_own || was_shared ? err : explain_absence(request, type);
}
