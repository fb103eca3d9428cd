/* Which of many logs and dumps show the same bug. Only one of them is open at a time. */
#include "common/scan.h"
#include "daemon/job/binding.h"
#include "daemon/job/jobs.h"
#include "daemon/job/naming.h"
#include "daemon/job/trace_modules.h"
#include "daemon/report/crashes/output.h"
#include "daemon/report/crashes/runtime.h"
#include "daemon/report/crashes/stacks.h"

enum {
	MAX_INPUTS = 100000,
	DEFAULT_DEPTH = 3,
	EXAMPLES_IN_TEXT = 3,
	MAX_MISSING_MODULES = 1000,
};

static const struct ts_trace_job_type type = { .name = "crashes",
					       .max_traces = MAX_INPUTS,
					       .takes = ~0U,
					       .needs_no_lines = true,
					       .mixes_builds = true };

struct grouping {
	struct ts_trace_job job;
	struct ts_binder *binder;
	struct ts_crash_groups groups;
	struct ts_string_vector names;
	struct ts_pair_set missing_set;
	struct ts_u32_vector missing; /* Texts: the name of each such module, then its build-id. */
	/* By module of the present trace: */
	struct ts_u32_vector choices, builds;
};

static void grouping_deinit(struct grouping *grouping)
{
	ts_binder_destroy(grouping->binder);
	ts_trace_job_deinit(&grouping->job);
	ts_crash_groups_deinit(&grouping->groups);
	ts_string_vector_deinit(&grouping->names);
	ts_pair_set_deinit(&grouping->missing_set);
	ts_u32_vector_deinit(&grouping->missing);
	ts_u32_vector_deinit(&grouping->choices);
	ts_u32_vector_deinit(&grouping->builds);
}

/* What a binding or a trace says is dropped if it was only tried, or had no frames. */
struct remarks {
	struct ts_warnings warnings;
	struct ts_reply_head head;
};

static struct remarks set_remarks_aside(struct ts_reply *reply)
{
	struct remarks earlier = { reply->warnings, reply->head };
	reply->warnings = (struct ts_warnings){ 0 };
	return earlier;
}

static void restore_remarks(struct ts_reply *reply, struct remarks earlier, bool keeps_new)
{
	if (keeps_new)
		ts_warnings_merge(&earlier.warnings, NULL, &reply->warnings);
	else
		reply->head = earlier.head;
	ts_warnings_deinit(&reply->warnings);
	reply->warnings = earlier.warnings;
}

static bool may_have_crash(const struct ts_trace *trace)
{
	return !trace->is_plain_text && ts_trace_yields(trace, TS_FORM_LOG | TS_FORM_THREADS);
}

/* Make the trace at @p position the job's only one, bound as `choices` says. */
static struct ts_error *open_input(struct grouping *grouping, size_t position)
{
	struct ts_trace_job *job = &grouping->job;
	ts_trace_job_close_all(job);
	struct ts_error *err = ts_trace_job_open_one(job, position);
	if (err || !may_have_crash(job->traces.data->trace))
		return err;
	return ts_binder_bind(grouping->binder, job->traces.data, &grouping->choices);
}

static struct ts_error *number_builds(struct grouping *grouping)
{
	const struct ts_job_trace *input = grouping->job.traces.data;
	grouping->builds.size = 0;
	ts_vector_for_each (module, &input->trace->modules) {
		const struct ts_binding *binding = &input->bindings[grouping->builds.size];
		const struct ts_plan *plan = binding->module.binary.plan;
		const char *build = module->build_id;
		if (!build && plan && binding->verification != TS_MISMATCH)
			build = plan->build_id ? plan->build_id : plan->named->digest.text;
		uint32_t number;
		struct ts_error *err =
			ts_signer_add(&grouping->groups.signer, ts_text_of(build), &number);
		if (err || !ts_u32_vector_append(&grouping->builds, number))
			return err ? err : &ts_enomem;
	}
	return NULL;
}

static struct ts_error *find_crashes(struct grouping *grouping, ts_crash_consumer *consume,
				     void *context)
{
	struct ts_trace_job *job = &grouping->job;
	const struct ts_resolution resolution = { .flags = TS_LOOKUP_NO_LINKAGE,
						  .inlines = true,
						  .lines = true };
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 };
	struct ts_error *err;
	if ((err = ts_name_trace(job, job->traces.data, TS_FORM_STACKS, resolution, &named)) ||
	    (err = number_builds(grouping)))
		return err;
	return ts_find_crashes(&named, grouping->builds.data, &grouping->groups.signer, consume,
			       context);
}

static struct ts_error *hash_signature(void *context, const struct ts_crash_stack *crash,
				       const struct ts_signature *signature)
{
	(void)crash;
	uint64_t *hash = context;
	*hash += ts_hash_bytes(signature->functions,
			       signature->size * sizeof(*signature->functions));
	return NULL;
}

/* How well a binary fits a log. */
struct trial {
	enum ts_verification verification;
	uint64_t unresolved, signatures;
};

static int compare_trials(const struct trial *a, const struct trial *b)
{
	/* To another build, bare addresses are mere text, and so none is unresolved. */
	if (!a->signatures != !b->signatures)
		return a->signatures ? 1 : -1;
	return a->verification != b->verification ? TS_COMPARE(a->verification, b->verification)
						  : TS_COMPARE(b->unresolved, a->unresolved);
}

/* A log without build-ids does not say which release it is of, so each rival is verified. Of those
 * that fit best, one is taken only if all give the same signatures. */
static struct ts_error *choose_rival(struct grouping *grouping, size_t position, size_t module,
				     unsigned rival_count)
{
	const struct ts_trace_job *job = &grouping->job;
	uint32_t *choice = &grouping->choices.data[module], chosen = 0;
	struct trial best = { .verification = TS_NOT_CHECKED };
	for (*choice = 1; *choice <= rival_count; ++*choice) {
		struct trial trial = { .unresolved = ts_reply_unresolved(job->reply) };
		struct ts_error *err;
		if ((err = open_input(grouping, position)) ||
		    (err = find_crashes(grouping, hash_signature, &trial.signatures)))
			return err;
		trial.unresolved = ts_reply_unresolved(job->reply) - trial.unresolved;
		trial.verification = job->traces.data->bindings[module].verification;
		int order = trial.verification == TS_MISMATCH ? -1 : compare_trials(&trial, &best);
		if (order > 0) {
			chosen = *choice;
			best = trial;
		} else if (!order && trial.signatures != best.signatures) {
			chosen = 0;
		}
	}
	*choice = chosen;
	return NULL;
}

static struct ts_error *choose_rivals(struct grouping *grouping, size_t position, bool *tried_ret)
{
	struct ts_trace_job *job = &grouping->job;
	size_t count = job->traces.data->trace->modules.size;
	while (grouping->choices.size < count)
		if (!ts_u32_vector_append(&grouping->choices, 0))
			return &ts_enomem;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++) {
		const struct ts_binding *binding = &job->traces.data->bindings[i];
		if (!binding->rival_count || job->traces.data->trace->modules.data[i].build_id)
			continue;
		*tried_ret = true;
		err = choose_rival(grouping, position, i, binding->rival_count);
	}
	return err;
}

static struct ts_error *note_missing_modules(struct grouping *grouping)
{
	const struct ts_job_trace *input = grouping->job.traces.data;
	struct ts_signer *signer = &grouping->groups.signer;
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		const struct ts_trace_module *module = &input->trace->modules.data[i];
		const struct ts_binding *binding = &input->bindings[i];
		size_t known = grouping->missing_set.size;
		if ((!binding->module.failure && binding->verification != TS_MISMATCH) ||
		    ts_is_runtime_module(ts_text_of(module->name)) || known == MAX_MISSING_MODULES)
			continue;
		uint32_t name, id;
		struct ts_error *err;
		if ((err = ts_signer_add(signer, ts_text_of(module->name), &name)) ||
		    (err = ts_signer_add(signer, ts_text_of(module->build_id), &id)))
			return err;
		uint32_t number = ts_pair_set_add(&grouping->missing_set, name, id);
		if (number == TS_NOT_FOUND ||
		    (number == known && (!ts_u32_vector_append(&grouping->missing, name) ||
					 !ts_u32_vector_append(&grouping->missing, id))))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *add_crash(void *groups, const struct ts_crash_stack *crash,
				  const struct ts_signature *signature)
{
	return ts_crash_groups_add(groups, crash, signature);
}

static struct ts_error *begin_input(struct grouping *grouping, size_t position)
{
	const struct ts_trace_job *job = &grouping->job;
	const struct ts_part *part = ts_trace_job_part(job, position);
	const char *id = part ? NULL : job->trace_ids.data[position];
	const char *name = part ? part->file_name : "";
	if (!part && grouping->names.size)
		name = grouping->names.data[position];
	else if (!part && job->traces.size)
		name = job->traces.data->name;
	if (!*name)
		name = part ? part->spool->digest.text : id;
	return ts_crash_groups_begin(&grouping->groups, name, id);
}

static struct ts_error *note_fault(struct ts_crash_groups *groups, const char *message)
{
	struct ts_crash_input *input = ts_vector_last(&groups->inputs);
	struct ts_text text = ts_text_of(message), rest = text;
	if (ts_scan(&rest, ts_signer_text(&groups->signer, input->name)) &&
	    ts_scan(&rest, TS_TEXT(": ")))
		text = rest;
	return ts_signer_add(&groups->signer, text, &input->fault);
}

/* One damaged file does not stop the rest. */
static struct ts_error *add_input(struct grouping *grouping, size_t position)
{
	struct ts_trace_job *job = &grouping->job;
	struct remarks earlier = set_remarks_aside(job->reply);
	grouping->choices.size = 0;
	ts_cleanup_error struct ts_error *fault = open_input(grouping, position);
	struct ts_error *err = begin_input(grouping, position);
	bool has_frames = !err && !fault && may_have_crash(job->traces.data->trace), tried = false;
	if (has_frames && !(fault = choose_rivals(grouping, position, &tried)) && tried) {
		restore_remarks(job->reply, earlier, false);
		earlier = set_remarks_aside(job->reply);
		fault = open_input(grouping, position);
	}
	if (has_frames && !fault && !(fault = find_crashes(grouping, add_crash, &grouping->groups)))
		err = note_missing_modules(grouping);
	restore_remarks(job->reply, earlier, has_frames);
	if (err || !fault)
		return err;
	return fault->code == TS_ERROR_BAD_TRACE ? note_fault(&grouping->groups, fault->message)
						 : ts_steal(fault);
}

/* These were refused when the caller uploaded them, and belong in the same count. */
static struct ts_error *add_unreadable(struct grouping *grouping, struct ts_options *options)
{
	struct ts_error *err = NULL;
	size_t position = 0;
	for (const char *value;
	     !err && (value = ts_options_next(options, "unreadable", &position));) {
		const char *end = strrchr(value, '\n');
		ts_cleanup_free char *name = end ? strndup(value, end - value) : strdup(value);
		if (!(err = name ? ts_crash_groups_begin(&grouping->groups, name, NULL)
				 : &ts_enomem))
			err = note_fault(&grouping->groups, end ? end + 1 : "");
	}
	return err;
}

static struct ts_error *write_json(struct grouping *grouping, size_t examples)
{
	struct ts_reply *reply = grouping->job.reply;
	const struct ts_signer *signer = &grouping->groups.signer;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_begin_array(&json, "missing_modules");
	for (size_t i = 0; i < grouping->missing.size; i += 2) {
		struct ts_text build_id = ts_signer_text(signer, grouping->missing.data[i + 1]);
		ts_json_begin_object(&json, NULL);
		ts_json_text(&json, "name", ts_signer_text(signer, grouping->missing.data[i]));
		ts_json_string(&json, "build_id", build_id.size ? build_id.data : NULL);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
	struct ts_error *err =
		ts_write_crash_groups_json(&grouping->groups, examples, &reply->out, &json);
	return err ? err : ts_reply_end_json(reply, &json);
}

static struct ts_error *read_options(struct grouping *grouping)
{
	struct ts_trace_job *job = &grouping->job;
	struct ts_options *options = &job->request->options;
	struct ts_signer *signer = &grouping->groups.signer;
	signer->depth =
		ts_options_integer(options, "depth", DEFAULT_DEPTH, 1, TS_MAX_SIGNATURE_DEPTH);
	ts_read_patterns(options, "exclude_symbol", &job->exclude_symbols);
	ts_read_patterns(options, "exclude_module", &job->exclude_modules);
	signer->excluded_symbols = job->exclude_symbols;
	signer->excluded_modules = job->exclude_modules;
	size_t position = 0;
	for (const char *name; (name = ts_options_next(options, "name", &position));)
		if (!ts_string_vector_append(&grouping->names, name))
			return &ts_enomem;
	if (grouping->names.size && grouping->names.size != job->trace_ids.size)
		ts_options_refuse(options,
				  "there are %zu names for %zu traces; give one for each id",
				  grouping->names.size, job->trace_ids.size);
	return add_unreadable(grouping, options);
}

struct ts_error *ts_group_crashes(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(grouping_deinit) struct grouping grouping = { 0 };
	struct ts_trace_job *job = &grouping.job;
	struct ts_error *err;
	if ((err = ts_trace_job_init(job, &type, request, reply)) ||
	    (err = read_options(&grouping)))
		return err;
	reply->head.media_type = ts_read_format("crashes", &request->options, NULL)->media_type;
	bool is_json = reply->head.media_type == TS_MEDIA_JSON;
	size_t count = 0,
	       examples = ts_options_integer(&request->options, "examples",
					     is_json ? MAX_INPUTS : EXAMPLES_IN_TEXT, 0, INT32_MAX);
	if (!(err = ts_trace_job_count(job, &count)))
		err = ts_binder_create(job, &grouping.binder);
	for (size_t i = 0; i < count && !err && !(err = ts_cancel_check()); i++)
		err = add_input(&grouping, i);
	if (err || (err = ts_crash_groups_settle(&grouping.groups)))
		return err;
	ts_binder_warn_of_unused(grouping.binder);
	return is_json ? write_json(&grouping, examples)
		       : ts_write_crash_groups(&grouping.groups, examples, &reply->out);
}
