/* Deletes binaries, traces and builds, and exempts builds from the retention. */
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/trace_cache.h"
#include "daemon/job/traces.h"
#include "daemon/store/builds.h"
#include "daemon/store/listing.h"

static void report_deinit(struct ts_removal_report *report)
{
	ts_removed_file_vector_deinit(&report->files);
}

static struct ts_error *write_report(struct ts_reply *reply, const struct ts_removal_report *report)
{
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_bool(&json, "dry_run", report->is_dry_run);
	ts_json_number(&json, "builds", report->builds);
	ts_json_number(&json, "deleted_files", report->deleted_files);
	ts_json_number(&json, "freed_bytes", report->freed_bytes);
	ts_json_number(&json, "kept_files", report->kept_files);
	ts_json_begin_array(&json, "files");
	ts_vector_for_each (file, &report->files) {
		ts_json_begin_object(&json, NULL);
		ts_json_string(&json, "digest", file->digest.text);
		ts_json_string(&json, "name", file->name);
		ts_json_number(&json, "size", file->size);
		ts_json_bool(&json, "deleted", file->is_deleted);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	return ts_reply_end_json(reply, &json);
}

static struct ts_error *explain_absence(const struct ts_request *request, const char *type,
					const char *id)
{
	struct ts_store *store = request->service->store;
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

/* A NULL @p only_space is each in which the caller may delete. */
static struct ts_error *delete_files(struct ts_request *request, struct ts_reply *reply,
				     const char *type, const char *id, const char *only_space)
{
	/* The shared space may refuse, and then nothing is to be gone. */
	const char *const spaces[] = { TS_SHARED_SPACE, request->caller.space };
	ts_cleanup(report_deinit) struct ts_removal_report report = {
		.is_dry_run = ts_options_bool(&request->options, "dry_run", false)
	};
	struct ts_removal removal = { .type = type, .id = id, .report = &report };
	removal.spares_common_files = !ts_options_bool(&request->options, "force", false);
	struct ts_error *err = ts_options_finish(&request->options);
	for (size_t i = 0; !err && i < TS_ARRAY_SIZE(spaces); i++) {
		bool found;
		removal.space = spaces[i];
		if (ts_may_delete(&request->caller, spaces[i]) &&
		    (!only_space || strcmp(only_space, spaces[i]) == 0))
			err = ts_remove_files(request, removal, &found);
	}
	if (err || !report.deleted_files)
		return err ? err : explain_absence(request, type, id);
	if (report.is_dry_run)
		return write_report(reply, &report);
	reply->head.outcome = TS_OUTCOME_EMPTY;
	return NULL;
}

struct ts_error *ts_delete_binary(struct ts_request *request, struct ts_reply *reply)
{
	if (ts_options_bool(&request->options, "keep", true))
		return delete_files(request, reply, TS_FILE_BINARY, request->id.text, NULL);
	struct ts_error *err = ts_options_finish(&request->options);
	if (!err && !request->caller.lacks_session)
		ts_drop_cached_copy(request, TS_FILE_BINARY, request->id.text);
	reply->head.outcome = TS_OUTCOME_EMPTY;
	return err;
}

struct ts_error *ts_delete_trace(struct ts_request *request, struct ts_reply *reply)
{
	const char *id = request->id.text, *space = NULL;
	/* No search finds a lost trace, but it can be deleted. */
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err =
		ts_error_unless(ts_find_stored_trace(request, id, &file), TS_ERROR_NOT_FOUND);
	if (err || (file && (err = ts_refuse_colleague(file))))
		return err;
	if (file && strcmp(file->digest.text, id) != 0) {
		id = file->digest.text;
		space = file->space;
	}
	ts_lru_remove(ts_lru_get(request->service->traces, id));
	return delete_files(request, reply, TS_FILE_TRACE, id, space);
}

struct selection {
	struct ts_labels labels;
	struct ts_build_choice choice; /* Its space is NULL for any. */
};

static void read_selection(struct ts_options *options, struct selection *ret)
{
	*ret = (struct selection){ .choice.labels = ret->labels.text };
	ts_read_labels(options, &ret->labels);
	ret->choice.is_exact = ts_options_bool(options, "exact", false);
	ret->choice.owner = ts_options_string(options, "owner", NULL);
	ret->choice.space = ts_options_string(options, "space", NULL);
	if (!*ret->labels.text)
		ts_options_refuse(options, "no build is chosen; give label=KEY=VALUE");
}

static bool covers(const struct selection *selection, const char *space)
{
	return !selection->choice.space || strcmp(selection->choice.space, space) == 0;
}

static struct ts_error *explain_no_build(const struct ts_request *request,
					 const struct selection *selection, bool may_change_shared)
{
	struct ts_listing listing = { TS_SHARED_SPACE,
				      selection->labels.text,
				      selection->choice.owner,
				      .until = INT64_MAX,
				      .limit = 1,
				      .sort = TS_SORT_BY_TIME };
	ts_cleanup(ts_builds_deinit) struct ts_build_vector builds = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer next = { 0 };
	struct ts_error *err =
		may_change_shared || !covers(selection, TS_SHARED_SPACE)
			? NULL
			: ts_list_stored_builds(request->service->store, &listing, &builds, &next);
	if (err)
		return err;
	if (builds.size)
		return ts_error_format(
			TS_ERROR_FORBIDDEN,
			"that build is in the shared space; only a publish token can "
			"delete it or change its retention");
	return ts_error_format(
		TS_ERROR_NOT_FOUND,
		"no build has those labels; check them with `tracesymc list --builds` "
		"or GET /v1/builds");
}

struct ts_error *ts_delete_builds(struct ts_request *request, struct ts_reply *reply)
{
	const char *const spaces[] = { TS_SHARED_SPACE, request->caller.space };
	struct selection selection;
	read_selection(&request->options, &selection);
	ts_cleanup(report_deinit) struct ts_removal_report report = {
		.is_dry_run = ts_options_bool(&request->options, "dry_run", false)
	};
	struct ts_error *err = ts_options_finish(&request->options);
	for (size_t i = 0; !err && i < TS_ARRAY_SIZE(spaces); i++) {
		struct ts_build_choice choice = selection.choice;
		choice.space = spaces[i];
		if (covers(&selection, spaces[i]) && ts_may_delete(&request->caller, spaces[i]))
			err = ts_builds_remove(request->service->store, &choice, &report);
	}
	if (err)
		return err;
	return report.builds
		       ? write_report(reply, &report)
		       : explain_no_build(request, &selection, request->caller.deletes_shared);
}

struct ts_error *ts_exempt_builds(struct ts_request *request, struct ts_reply *reply)
{
	const struct ts_caller *caller = &request->caller;
	const char *const spaces[] = { TS_SHARED_SPACE, caller->space };
	struct selection selection;
	read_selection(&request->options, &selection);
	bool is_exempt = ts_options_bool(&request->options, "exempt", true);
	uint64_t count = 0;
	struct ts_error *err = ts_options_finish(&request->options);
	for (size_t i = 0; !err && i < TS_ARRAY_SIZE(spaces); i++) {
		struct ts_build_choice choice = selection.choice;
		choice.space = spaces[i];
		/* To end an exemption is to delete, but whoever uploaded a build may add one. */
		bool may_delete = ts_may_delete(caller, spaces[i]);
		if (!may_delete && !choice.owner)
			choice.owner = caller->name;
		if (covers(&selection, spaces[i]) &&
		    (may_delete || (is_exempt && ts_has_published(caller, choice.owner))))
			err = ts_builds_exempt(request->service->store, &choice, is_exempt, &count);
	}
	if (err || !count)
		return err ? err : explain_no_build(request, &selection, caller->deletes_shared);
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_number(&json, "builds", count);
	ts_json_bool(&json, "exempt", is_exempt);
	return ts_reply_end_json(reply, &json);
}
