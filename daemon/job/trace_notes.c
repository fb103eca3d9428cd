#include "daemon/job/trace_notes.h"

#include <stdio.h>

#include "daemon/job/binaries.h"
#include "daemon/job/binding.h"
#include "daemon/job/jobs.h"
#include "daemon/job/naming.h"
#include "daemon/job/publishing.h"
#include "daemon/job/trace_modules.h"
#include "daemon/job/traces.h"
#include "daemon/store/labels.h"
#include "daemon/store/notes.h"

struct editor {
	struct ts_request *request;
	struct ts_reply *reply;
	struct ts_trace_job job;
	struct ts_file *file;
	struct ts_note_change change; /* Owns its bindings. */
};

static void editor_deinit(struct editor *editor)
{
	ts_trace_job_deinit(&editor->job);
	ts_file_destroy(editor->file);
	json_decref(editor->change.bindings);
}

const char *ts_read_title(struct ts_options *options)
{
	const char *title = ts_options_string(options, "title", NULL);
	if (title && (strlen(title) > TS_MAX_TITLE_SIZE || !ts_is_one_line(ts_text_of(title))))
		ts_options_reject(options, "title", title, "up to 255 bytes of UTF-8 on one line");
	return title;
}

static struct ts_error *find_in(const struct ts_request *request, const char *space,
				const char *digest, struct ts_file **ret)
{
	struct ts_error *err =
		ts_catalog_find(request->service->store, space, TS_FILE_TRACE, digest, ret);
	return err || (*ret && (*ret)->own)
		       ? err
		       : ts_error_format(TS_ERROR_NOT_FOUND,
					 "the trace has just left the store; upload it again");
}

/* A binary that is gone by its digest may have been replaced by another file of its build. */
static struct ts_error *keep_binaries(struct ts_request *request, struct ts_reply *reply,
				      const struct ts_note_change *change, json_t *bindings,
				      struct ts_string_set *kept)
{
	struct ts_origin origin = { request->caller.name, .trace = change->digest };
	const char *module;
	const json_t *binary;
	json_object_foreach (bindings, module, binary) {
		const char *const ids[] = { ts_json_member(binary, "digest"),
					    ts_json_member(binary, "build_id") };
		for (size_t i = 0; i < TS_ARRAY_SIZE(ids) && ids[i]; i++) {
			struct ts_error *err = ts_keep_binary_in(request, reply, change->space,
								 ids[i], &origin, kept);
			if (!err)
				break;
			if ((err = ts_error_unless(err, TS_ERROR_MISSING)))
				return ts_error_prefix(err, "%s", module);
		}
	}
	return NULL;
}

/* The bindings that the trace will have. Says whether one of the present ones goes. */
static struct ts_error *foresee(const struct ts_file *file, const struct ts_note_change *change,
				json_t **ret, bool *replaces_ret)
{
	struct ts_error *err = ts_notes_parse_bindings(file->bindings, ret);
	const char *module;
	json_t *binary;
	json_object_foreach (err ? NULL : change->bindings, module, binary) {
		const json_t *present = json_object_get(*ret, module);
		if (present && change->only_adds)
			continue;
		*replaces_ret |= present && !json_equal(present, binary);
		if (json_object_set(*ret, module, binary) < 0)
			return &ts_enomem;
	}
	return err;
}

/* The binaries are kept first, so that a binding whose files do not fit replaces nothing. */
static struct ts_error *apply(struct ts_request *request, struct ts_reply *reply,
			      const struct ts_note_change *change)
{
	struct ts_store *store = request->service->store;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup_json json_t *bindings = NULL;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set kept = { 0 };
	bool replaces = false;
	struct ts_error *err;
	if ((err = find_in(request, change->space, change->digest, &file)) ||
	    (err = foresee(file, change, &bindings, &replaces)) ||
	    (file->keep && (err = keep_binaries(request, reply, change, bindings, &kept))) ||
	    (err = ts_notes_change(store, change)) || !file->keep || !replaces)
		return err;
	return ts_notes_release_binaries(store, change->space, change->digest, &kept);
}

struct ts_error *ts_keep_notes(struct ts_request *request, struct ts_reply *reply,
			       const char *space, const char *digest, const struct ts_file *source,
			       const char *title)
{
	if (!title && !(source && source->has_link))
		return NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup_json json_t *bindings = NULL;
	struct ts_error *err;
	if ((err = find_in(request, space, digest, &file)) ||
	    !ts_may_edit_trace(&request->caller, file) ||
	    (err = ts_notes_parse_bindings(source ? source->bindings : "", &bindings)))
		return err;
	if (!title && *source->title)
		title = source->title;
	return apply(
		request, reply,
		&(struct ts_note_change){ space, digest, title, bindings,
					  .only_adds = !ts_may_delete(&request->caller, space) });
}

static struct ts_error *read_unbindings(struct editor *editor)
{
	const char *name;
	for (size_t at = 0; (name = ts_options_next(&editor->request->options, "unbind", &at));)
		if (json_object_set_new_nocheck(editor->change.bindings, name, json_null()) < 0)
			return &ts_enomem;
	return NULL;
}

static struct ts_error *editor_init(struct editor *editor, struct ts_request *request,
				    struct ts_reply *reply)
{
	static const struct ts_trace_job_type type = {
		.name = "a binding", .max_traces = 1, .takes = ~0U, .needs_no_lines = true
	};
	*editor = (struct editor){ request, reply, .change.bindings = json_object() };
	struct ts_error *err = ts_trace_job_init(&editor->job, &type, request, reply);
	if (err || !editor->change.bindings)
		return err ? err : &ts_enomem;
	reply->head.counts_misses = false;
	editor->job.fails_on_missing = false;
	editor->change.title = ts_read_title(&request->options);
	if (editor->job.kind)
		ts_options_refuse(&request->options,
				  "a stored trace keeps its kind; upload it again with that kind");
	if ((err = read_unbindings(editor)) || (err = ts_options_finish(&request->options)) ||
	    (err = ts_find_stored_trace(request, request->id.text, &editor->file)) ||
	    (err = ts_refuse_colleague(editor->file)))
		return err;
	editor->change.space = editor->file->space;
	editor->change.digest = editor->file->digest.text;
	return ts_string_vector_append(&editor->job.trace_ids, request->id.text) ? NULL
										 : &ts_enomem;
}

static bool brings_binaries(const struct editor *editor)
{
	bool has_part = false;
	ts_vector_for_each (part, &editor->request->parts)
		has_part |= ts_is_binary_part(part);
	return has_part || editor->job.module_options.size || *editor->job.build_id.text;
}

/* As for a report, which is when a binary is compared with the trace. */
static struct ts_error *verify(struct ts_trace_job *job, const struct ts_job_trace *input)
{
	const struct ts_trace *trace = input->trace;
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 };
	struct ts_resolution resolution = { .flags = TS_LOOKUP_NO_DEMANGLED,
					    .inlines = true,
					    .lines = true,
					    .value = trace->main_value };
	if (!trace->timed && !(ts_useful_forms(trace) & TS_FORM_STACKS))
		return NULL;
	return ts_name_trace(job, input, trace->timed ? TS_FORM_TIMED : TS_FORM_STACKS, resolution,
			     &named);
}

static struct ts_error *note_binding(struct editor *editor, const struct ts_trace_module *module,
				     const struct ts_plan *plan)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	json_t *binary = json_pack("{ss ss*}", "digest", plan->named->digest.text, "build_id",
				   plan->named->conflicting ? NULL : plan->build_id);
	const char *name = ts_binding_key(module, &key);
	return json_object_set_new(editor->change.bindings, name, binary) < 0 ? &ts_enomem : NULL;
}

/* With @p adds_own, also those that the trace finds by build-id among the caller's own files, where
 * a colleague would not find them. */
static struct ts_error *find_bindings(struct editor *editor, bool adds_own)
{
	struct ts_trace_job *job = &editor->job;
	bool is_asked = brings_binaries(editor), has_given = false;
	struct ts_error *err = is_asked || adds_own ? ts_trace_job_open(job) : NULL;
	if (err || !job->traces.size)
		return err;
	const struct ts_job_trace *input = job->traces.data;
	const struct ts_trace_module *modules = input->trace->modules.data;
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		struct ts_binding *binding = &input->bindings[i];
		if (binding->is_given && binding->module.failure)
			return ts_error_prefix(ts_error_copy(binding->module.failure), "%s",
					       modules[i].name);
		has_given |= binding->is_given;
		binding->excluded = !binding->is_given;
	}
	if (is_asked && !has_given)
		return ts_error_format(
			TS_ERROR_UNBOUND,
			"the trace has no such module; spell NAME in module=NAME=ID as "
			"the trace does");
	err = has_given ? verify(job, input) : NULL;
	for (size_t i = 0; !err && i < input->trace->modules.size; i++) {
		const struct ts_binding *binding = &input->bindings[i];
		const struct ts_plan *plan = binding->module.binary.plan;
		if (binding->is_given && binding->verification == TS_MISMATCH)
			return ts_error_format(
				TS_ERROR_MISMATCH,
				"%s: the binary is not the build that was traced; give "
				"that build",
				modules[i].name);
		bool has_own_file = false;
		for (size_t j = 0; adds_own && plan && j < plan->files.size; j++)
			has_own_file |= plan->files.data[j]->own;
		if (plan &&
		    (binding->is_given || (has_own_file && !binding->is_stored &&
					   !binding->module.failure && !modules[i].image.size)))
			err = note_binding(editor, &modules[i], plan);
	}
	return err;
}

/* The bindings of modules that have a build-id are under that. */
static struct ts_error *resolve_unbindings(struct editor *editor)
{
	json_t *bindings = editor->change.bindings;
	if (!json_object_size(bindings))
		return NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	ts_cleanup_json json_t *names = editor->change.bindings;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	editor->change.bindings = json_object();
	struct ts_error *err = ts_open_stored_trace(editor->request, editor->request->id.text, NULL,
						    &file, &trace);
	for (size_t i = 0; !err && i < trace->modules.size; i++) {
		const struct ts_trace_module *module = &trace->modules.data[i];
		if ((json_object_get(names, module->name) ||
		     (module->build_id && json_object_get(names, module->build_id))) &&
		    json_object_set_new(editor->change.bindings, ts_binding_key(module, &key),
					json_null()) < 0)
			err = &ts_enomem;
	}
	return err || json_object_size(editor->change.bindings)
		       ? err
		       : ts_error_format(TS_ERROR_UNBOUND, "the trace has no such module; spell "
							   "NAME in unbind=NAME as the trace does");
}

static struct ts_error *refuse_replacing(const struct editor *editor)
{
	struct ts_note_change change = editor->change;
	const char *title = editor->file->title;
	bool replaces = change.title && *title && strcmp(change.title, title) != 0;
	ts_cleanup_json json_t *bindings = NULL;
	change.only_adds = false;
	struct ts_error *err = foresee(editor->file, &change, &bindings, &replaces);
	if (err || !replaces)
		return err;
	return ts_error_format(
		TS_ERROR_FORBIDDEN,
		"the trace is in the shared space; replace its title or a binding with "
		"a publish token, or share a copy of your own");
}

struct ts_error *ts_edit_trace(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(editor_deinit) struct editor editor;
	struct ts_error *err = editor_init(&editor, request, reply);
	if (err)
		return err;
	if (!ts_may_edit_trace(&request->caller, editor.file))
		return ts_error_format(
			TS_ERROR_FORBIDDEN, "%s",
			editor.file->own
				? "the trace was sent without a Tracesym-Session, so it is "
				  "nobody's to change; upload it again"
				: "the trace is in the shared space; change it with a "
				  "publish token, or share a copy of your own");
	editor.change.only_adds = !ts_may_delete(&request->caller, editor.file->space);
	if ((err = resolve_unbindings(&editor)) || (err = find_bindings(&editor, false)) ||
	    (editor.change.only_adds && (err = refuse_replacing(&editor))) ||
	    (err = apply(request, reply, &editor.change)))
		return err;
	return ts_describe_stored_trace(request, reply, request->id.text);
}

/* Whatever the caller's role, what they share stays theirs. */
static struct ts_error *keep_privately(struct editor *editor)
{
	struct ts_request *request = editor->request;
	const struct ts_file *file = editor->file;
	struct ts_store *store = request->service->store;
	const char *space = editor->change.space = request->caller.space;
	struct ts_origin origin = { request->caller.name, .companion_of = file->digest.text };
	struct ts_error *err = ts_catalog_verify(store, file);
	if (err || file->own)
		return err ? err : ts_catalog_keep(store, file, &origin);
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	ts_cleanup_json json_t *bindings = NULL;
	struct ts_new_file copy = { space,	  TS_FILE_TRACE,      file->name,
				    .keep = true, .info = file->info, .origin = &origin };
	if ((err = ts_notes_parse_bindings(file->bindings, &bindings)) ||
	    (err = ts_spool_stored_file(request, space, file, &spool)))
		return err;
	if (!editor->change.title && *file->title)
		editor->change.title = file->title;
	return json_object_update_missing(editor->change.bindings, bindings) < 0
		       ? &ts_enomem
		       : ts_catalog_add(store, spool, &copy);
}

static struct ts_error *write_link(const struct editor *editor)
{
	const struct ts_note_change *change = &editor->change;
	struct ts_digest link = ts_link_id(change->space, change->digest);
	/* The digest leads to whoever shared these bytes first, or to a published copy. */
	struct ts_store *store = editor->request->service->store;
	ts_cleanup(ts_file_destroyp) struct ts_file *first = NULL;
	struct ts_error *err;
	if ((err = ts_catalog_find(store, TS_SHARED_SPACE, TS_FILE_TRACE, change->digest,
				   &first)) ||
	    (!first &&
	     (err = ts_notes_follow_link(store, change->space, true, change->digest, &first))))
		return err;
	bool is_first = first && strcmp(first->space, change->space) == 0;
	char path[sizeof("/#/trace/") + sizeof(link)];
	snprintf(path, sizeof(path), "/#/trace/%s", link.text);
	struct ts_json json = ts_reply_begin_json(editor->reply);
	ts_json_string(&json, "trace_id", is_first ? change->digest : link.text);
	ts_json_string(&json, "link_id", link.text);
	ts_json_string(&json, "path", path);
	ts_warnings_write_json(&editor->reply->warnings, &json);
	return ts_reply_end_json(editor->reply, &json);
}

struct ts_error *ts_share_trace(struct ts_request *request, struct ts_reply *reply)
{
	if (request->caller.is_anonymous)
		return ts_error_format(
			TS_ERROR_FORBIDDEN,
			"sharing is among callers who are signed in; set TRACESYM_TOKEN, "
			"or publish the trace with `tracesymc keep`");
	ts_cleanup(editor_deinit) struct editor editor;
	struct ts_error *err;
	if ((err = editor_init(&editor, request, reply)) || (err = resolve_unbindings(&editor)) ||
	    (err = find_bindings(&editor, true)) || (err = keep_privately(&editor)))
		return err;
	editor.change.sharing = TS_SHARING_BEGINS;
	return (err = apply(request, reply, &editor.change)) ? err : write_link(&editor);
}

struct ts_error *ts_revoke_share(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_find_stored_trace(request, request->id.text, &file)) ||
	    (err = ts_refuse_colleague(file)))
		return err;
	if (!file->own)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "the trace is published, and so every caller can read it; "
				       "delete it with a publish token");
	if (!file->keep)
		return ts_error_format(
			TS_ERROR_NOT_FOUND,
			"you have not shared %s; only who shared it can take it back",
			request->id.text);
	reply->head.outcome = TS_OUTCOME_EMPTY;
	return ts_notes_change(request->service->store,
			       &(struct ts_note_change){ file->space, file->digest.text,
							 .sharing = TS_SHARING_ENDS });
}
