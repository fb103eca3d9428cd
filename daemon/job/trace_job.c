#include "daemon/job/trace_job.h"

#include <fcntl.h>

#include "daemon/job/binding.h"
#include "daemon/job/frame_patterns.h"
#include "daemon/job/json_body.h"
#include "daemon/job/trace_modules.h"
#include "daemon/job/traces.h"
#include "daemon/report/frames.h"

/* `"modules": {NAME: ID}` is the JSON form of `module=NAME=ID`. */
static struct ts_error *add_module_options(struct ts_options *options, json_t *modules)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	bool valid = json_is_object(modules);
	const char *name;
	const json_t *id;
	json_object_foreach (modules, name, id) {
		if (!(valid = json_is_string(id)))
			break;
		text.size = 0;
		ts_buffer_format(&text, "%s=%s", name, json_string_value(id));
		ts_options_add(options, TS_TEXT("module"), ts_buffer_view(&text));
	}
	if (valid)
		return ts_buffer_check(&text);
	return ts_error_format(
		TS_ERROR_BAD_JSON,
		"modules must be an object of names and ids, as in {\"app\": \"fb66\"}");
}

static struct ts_error *read_json_options(struct ts_request *request)
{
	ts_cleanup_json json_t *root = NULL;
	struct ts_error *err = ts_parse_json_body(request, NULL, &root);
	if (err)
		return err;
	const char *key;
	json_t *value;
	json_object_foreach (root, key, value) {
		if (strcmp(key, "modules") == 0)
			err = add_module_options(&request->options, value);
		else
			ts_options_add_json(&request->options,
					    strcmp(key, "traces") == 0 ? "trace" : key, value);
	}
	return err;
}

static bool collect(struct ts_options *options, const char *name, struct ts_string_vector *values)
{
	size_t position = 0;
	for (const char *value; (value = ts_options_next(options, name, &position));)
		if (!ts_string_vector_append(values, value))
			return false;
	return true;
}

struct ts_error *ts_trace_job_init(struct ts_trace_job *job, const struct ts_trace_job_type *type,
				   struct ts_request *request, struct ts_reply *reply)
{
	static const char *const policies[] = { "continue", "fail", NULL };
	*job = (struct ts_trace_job){ .type = type, .request = request, .reply = reply };
	struct ts_error *err = request->is_json ? read_json_options(request) : NULL;
	if (err)
		return err;
	struct ts_options *options = &request->options;
	if (!collect(options, "trace", &job->trace_ids) ||
	    !collect(options, "module", &job->module_options))
		return &ts_enomem;
	if (type->takes & (TS_FORM_LOG | TS_FORM_STACKS))
		ts_read_frame_patterns(options, &job->frame_patterns);
	ts_options_id(options, "build_id", &job->build_id);
	job->kind = ts_options_string(options, "kind", NULL);
	job->fails_on_missing =
		ts_options_choice(options, "on_missing", policies, type->fails_on_missing);
	job->deadline = ts_request_deadline(request);
	reply->head.counts_misses = true;
	return NULL;
}

void ts_trace_job_close_all(struct ts_trace_job *job)
{
	ts_vector_for_each (input, &job->traces) {
		for (size_t i = 0; input->bindings && i < input->trace->modules.size; i++)
			ts_module_close(&input->bindings[i].module);
		free(input->bindings);
		free(input->name);
		ts_file_destroy(input->file);
		ts_trace_close(input->trace);
		ts_scratch_close(&input->unwound);
		ts_scratch_close(&input->remainder);
	}
	ts_job_trace_vector_deinit(&job->traces);
}

void ts_trace_job_deinit(struct ts_trace_job *job)
{
	ts_trace_job_close_all(job);
	ts_string_vector_deinit(&job->trace_ids);
	ts_string_vector_deinit(&job->module_options);
	ts_string_vector_deinit(&job->frame_patterns);
	ts_sample_choice_deinit(&job->samples);
	ts_patterns_destroy(job->exclude_modules);
	ts_patterns_destroy(job->exclude_symbols);
}

int64_t ts_read_exclusions(struct ts_trace_job *job)
{
	struct ts_options *options = &job->request->options;
	int64_t depth = ts_options_integer(options, "depth", 0, INT64_MIN, INT64_MAX);
	ts_read_patterns(options, "exclude_symbol", &job->exclude_symbols);
	ts_read_patterns(options, "exclude_module", &job->exclude_modules);
	return depth;
}

/* Text without frames was no log to whoever sent it here, but a call tree with a fault or no calls.
 */
static struct ts_error *reopen_as_tree(struct ts_trace **trace)
{
	ts_cleanup(ts_trace_closep) struct ts_trace *tree = NULL;
	struct ts_error *err =
		ts_trace_open(fcntl((*trace)->fd, F_DUPFD_CLOEXEC, 0), "calltree", &tree);
	if (err || tree->modules.size)
		return err;
	ts_trace_close(*trace);
	*trace = ts_steal(tree);
	return NULL;
}

static struct ts_error *check_form(const struct ts_trace_job_type *type, struct ts_trace **trace)
{
	bool is_text = (*trace)->is_plain_text && !(type->takes & TS_FORM_LOG);
	struct ts_error *err = is_text ? reopen_as_tree(trace) : NULL;
	if (err || (ts_useful_forms(*trace) & type->takes))
		return err;
	if ((type->takes & TS_FORM_HOT_CODE) && ts_trace_yields(*trace, TS_FORM_SAMPLES))
		return ts_error_format(
			TS_ERROR_BAD_TRACE,
			"the profile has no addresses at which code ran, which %s "
			"needs; give a CPU profile of a native program as it was recorded, "
			"before its addresses were given names",
			type->name);
	const char *route = ts_route_for(*trace);
	return ts_error_format(
		TS_ERROR_BAD_TRACE,
		"it is of the kind %s, and %s needs %s; give it to `tracesymc %s` or POST /v1/%s",
		(*trace)->reader->kind, type->name,
		type->takes & TS_FORM_TIMED ? "an XRay log" : "a trace of calls", route, route);
}

/* Takes @p trace over. */
static struct ts_error *add_trace(struct ts_trace_job *job, struct ts_trace *trace,
				  const struct ts_digest *digest, const char *name)
{
	struct ts_error *err = check_form(job->type, &trace);
	if (err || (err = ts_cut_samples(&job->samples, trace))) {
		ts_trace_close(trace);
		return *name ? ts_error_prefix(err, "%s", name) : err;
	}
	if (!ts_job_trace_vector_append(&job->traces, (struct ts_job_trace){ .trace = trace })) {
		ts_trace_close(trace);
		return &ts_enomem;
	}
	struct ts_job_trace *input = ts_vector_last(&job->traces);
	input->digest = *digest;
	input->name = strdup(name);
	input->bindings = calloc(trace->modules.size + 1, sizeof(*input->bindings));
	ts_warnings_merge(&job->reply->warnings, *name ? name : NULL, &trace->warnings);
	return input->name && input->bindings ? NULL : &ts_enomem;
}

/* An empty body beside `trace=ID` is no trace of its own. */
static bool is_trace_part(const struct ts_trace_job *job, const struct ts_part *part)
{
	if (!*part->field)
		return part->spool->size || !job->trace_ids.size;
	return strcmp(part->field, "trace") == 0;
}

struct ts_error *ts_trace_job_count(struct ts_trace_job *job, size_t *ret)
{
	struct ts_error *err = ts_options_finish(&job->request->options);
	if (err)
		return err;
	const char *own_part = job->type->own_part;
	size_t count = job->trace_ids.size;
	ts_vector_for_each (part, &job->request->parts) {
		count += is_trace_part(job, part);
		if (*part->field && !is_trace_part(job, part) && !ts_is_binary_part(part) &&
		    !ts_is_own_part(job, part))
			return ts_error_format(
				TS_ERROR_BAD_REQUEST,
				"a file part cannot be called '%.60s'; call it trace or binary%s%s",
				part->field, own_part ? " or " : "", own_part ? own_part : "");
	}
	if (!count)
		return ts_error_format(
			TS_ERROR_BAD_REQUEST,
			"the request has no trace; send it as the body, as a file part "
			"called trace, or by its id in traces");
	if (count > job->type->max_traces)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "the request has %zu traces; %s takes at most %zu", count,
				       job->type->name, job->type->max_traces);
	*ret = count;
	return NULL;
}

bool ts_trace_job_has_profile(const struct ts_trace_job *job)
{
	const struct ts_request *request = job->request;
	const struct ts_reader *reader = NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup_error struct ts_error *err = NULL;
	if (job->trace_ids.size)
		err = ts_find_stored_trace(request, job->trace_ids.data[0], &file);
	const char *kind = file && !job->kind ? file->info->kind_name : job->kind;
	if (!err && kind)
		err = ts_find_reader(kind, &reader);
	ts_vector_for_each (part, &request->parts)
		if (!err && !reader && is_trace_part(job, part))
			err = ts_trace_detect(part->spool->fd, 0, &reader);
	return !err && reader && (reader->yields & TS_FORM_SAMPLES);
}

const struct ts_part *ts_trace_job_part(const struct ts_trace_job *job, size_t position)
{
	size_t next = job->trace_ids.size;
	ts_vector_for_each (part, &job->request->parts)
		if (is_trace_part(job, part) && next++ == position)
			return part;
	return NULL;
}

struct ts_error *ts_trace_job_open_one(struct ts_trace_job *job, size_t position)
{
	const struct ts_part *part = ts_trace_job_part(job, position);
	struct ts_trace *trace;
	if (part) {
		struct ts_error *err =
			ts_open_part_with_patterns(part, job->kind, &job->frame_patterns, &trace);
		return err ? err : add_trace(job, trace, &part->spool->digest, part->file_name);
	}
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err = ts_open_stored_trace(job->request, job->trace_ids.data[position],
						    job->kind, &file, &trace);
	if (!err)
		err = ts_apply_frame_patterns(&job->frame_patterns, &trace);
	if (!err && !(err = add_trace(job, trace, &file->digest, file->name)))
		ts_vector_last(&job->traces)->file = ts_steal(file);
	return err;
}

struct ts_error *ts_trace_job_open(struct ts_trace_job *job)
{
	size_t count = 0;
	struct ts_error *err = ts_trace_job_count(job, &count);
	for (size_t i = 0; i < count && !err; i++)
		err = ts_trace_job_open_one(job, i);
	return err ? err : ts_bind_modules(job);
}

static const char *status_of(const struct ts_binding *binding)
{
	if (binding->excluded)
		return "excluded";
	return binding->verification == TS_MISMATCH ? "mismatch"
						    : ts_module_status(&binding->module);
}

static const char *verification_of(const struct ts_trace_module *module,
				   const struct ts_binding *binding)
{
	static const char *const names[] = { [TS_UNVERIFIED] = "unverified",
					     [TS_VERIFIED] = "verified",
					     [TS_MISMATCH] = "mismatch" };
	bool has_ids = module->build_id && binding->verification != TS_MISMATCH &&
		       !ts_module_is_symbol_map(&binding->module);
	return has_ids && binding->module.binary.index ? "build_id" : names[binding->verification];
}

/* A binary may want thousands of split units, so only the first file is named. */
static void write_wants(struct ts_json *json, const struct ts_plan *plan)
{
	ts_json_begin_object(json, "wants");
	ts_json_string(json, "role", plan->wants.data->role);
	ts_json_string(json, "name", plan->wants.data->name);
	ts_json_number(json, "count", plan->wants.size);
	ts_json_end_object(json);
}

void ts_job_trace_write_modules(const struct ts_job_trace *input, struct ts_json *json)
{
	ts_json_begin_array(json, "modules");
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		const struct ts_trace_module *module = &input->trace->modules.data[i];
		const struct ts_binding *binding = &input->bindings[i];
		const struct ts_plan *plan = binding->module.binary.plan;
		ts_json_begin_object(json, NULL);
		ts_json_string(json, "name", module->name);
		ts_json_string(json, "build_id",
			       plan && plan->build_id ? plan->build_id : module->build_id);
		ts_json_string(json, "digest", plan ? plan->named->digest.text : NULL);
		/* A colleague's own labels are no part of what they share. */
		if (plan && plan->labelled && !(binding->space && plan->labelled->own))
			ts_module_write_builds(&binding->module, json);
		ts_json_string(json, "status", status_of(binding));
		ts_json_string(json, "bound_by", binding->bound_by);
		ts_json_string(json, "verification", verification_of(module, binding));
		if (binding->has_share) {
			ts_write_u64_json(json, "self", binding->share.self);
			ts_write_u64_json(json, "total", binding->share.total);
		}
		if (plan && plan->wants.size && !ts_module_is_symbol_map(&binding->module))
			write_wants(json, plan);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}

static struct ts_error *create_scratch(const struct ts_request *request, uint64_t size,
				       struct ts_spool **ret)
{
	struct ts_error *err = ts_spool_create_for(request->service->store, request->caller.space,
						   TS_SPOOL_CACHE, ret);
	return ts_error_prefix(err ? err : ts_spool_claim(*ret, size), "sorting the log by thread");
}

struct ts_error *ts_trace_job_write(struct ts_trace_job *job, const struct ts_writer *writer,
				    struct ts_report *report)
{
	const struct ts_job_trace *input = ts_vector_last(&job->traces);
	struct ts_reply *reply = job->reply;
	ts_cleanup(ts_spool_destroyp) struct ts_spool *scratch = NULL;
	struct ts_error *err;
	if (writer->scratch_per_record &&
	    (err = create_scratch(job->request,
				  input->trace->timed->record_count * writer->scratch_per_record,
				  &scratch)))
		return err;
	report->scratch = scratch ? scratch->fd : -1;
	report->out = &reply->out;
	report->warnings = &reply->warnings;
	report->verdict = &reply->head.verdict;
	reply->head.media_type = writer->media_type;
	if (writer->media_type != TS_MEDIA_JSON)
		return writer->write(report);

	struct ts_json json = ts_reply_begin_json(reply);
	if (writer->takes != TS_FORM_TIMED)
		ts_json_string(&json, "kind", input->trace->reader->kind);
	ts_job_trace_write_modules(input, &json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
	report->json = &json;
	err = writer->write(report);
	report->json = NULL;
	return err ? err : ts_reply_end_json(reply, &json);
}
