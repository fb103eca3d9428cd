#include "daemon/job/tree/tree_job.h"

#include "daemon/job/binding.h"
#include "daemon/job/traces.h"
#include "daemon/report/frames.h"
#include "daemon/report/tree/inversion.h"

enum {
	MAX_LISTED_TASKS = 500
};

/* What all trees together may take, beside the indexes. Idle ones get half of it. */
static uint64_t memory_limit(const struct ts_service *service)
{
	return ts_resolver_usage(service->resolver).memory_limit / 2;
}

struct ts_error *ts_tree_job_init(struct ts_tree_job *job, struct ts_request *request,
				  struct ts_reply *reply)
{
	static const struct ts_trace_job_type type = { .name = "a tree",
						       .max_traces = 1,
						       .takes = TS_FORM_STACKS };
	*job = (struct ts_tree_job){ 0 };
	struct ts_error *err = ts_trace_job_init(&job->base, &type, request, reply);
	struct ts_options *options = &request->options;
	job->inlines = ts_options_bool(options, "inlines", true);
	job->demangle = ts_options_bool(options, "demangle", true);
	job->lines = ts_options_bool(options, "lines", true);
	job->has_lines_option = ts_options_string(options, "lines", NULL);
	ts_sample_choice_read(&job->base.samples, options);
	job->per_thread = ts_options_bool(options, "per_thread", false);
	job->value = ts_options_string(options, "value", NULL);
	return err;
}

void ts_tree_job_deinit(struct ts_tree_job *job)
{
	const struct ts_service *service = job->base.request->service;
	if (job->summary)
		ts_tree_cache_return(service->trees, job->summary, memory_limit(service) / 2);
	ts_baseline_deinit(&job->baseline);
	ts_trace_job_deinit(&job->base);
}

static void hash_shape(struct ts_hasher *hasher, const struct ts_tree_job *job)
{
	const bool flags[] = { job->inlines,	      job->demangle,   job->lines,
			       job->has_lines_option, job->per_thread, job->inverted };
	ts_hasher_update(hasher, flags, sizeof(flags));
	ts_sample_choice_hash(&job->base.samples, hasher);
	if (job->value)
		ts_hasher_field(hasher, job->value);
}

static void hash_module(struct ts_hasher *hasher, const struct ts_module *module)
{
	const struct ts_plan *plan = module->binary.plan;
	ts_hasher_field(hasher, ts_module_status(module));
	ts_hasher_field(hasher, plan ? plan->key.text : "");
}

static struct ts_digest key_of(const struct ts_tree_job *job, const struct ts_file *trace,
			       const struct ts_file *baseline)
{
	const struct ts_trace_job *base = &job->base;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, base->request->caller.space);
	ts_hash_stored_trace(&hasher, trace);
	ts_hasher_field(&hasher, base->kind ? base->kind : trace->info->kind_name);
	ts_hasher_field(&hasher, base->build_id.text);
	ts_hasher_update(&hasher, &base->fails_on_missing, sizeof(base->fails_on_missing));
	hash_shape(&hasher, job);
	ts_vector_for_each (option, &base->module_options)
		ts_hasher_field(&hasher, *option);
	ts_hash_stored_trace(&hasher, baseline);
	ts_vector_for_each (option, &job->baseline.job.module_options)
		ts_hasher_field(&hasher, *option);
	return ts_hasher_finish(&hasher);
}

/* An upload or a deletion may have changed what an id stands for. */
static bool is_current(const struct ts_tree_job *job)
{
	const struct ts_summary *summary = job->summary;
	if (!summary->is_built)
		return false;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	for (size_t i = 0; i < ts_string_set_size(&summary->binary_ids); i++) {
		struct ts_module module = { 0 };
		ts_binding_reopen(&job->base, ts_string_set_get(&summary->binary_ids, i), &module);
		hash_module(&hasher, &module);
		ts_plan_hash_builds(module.binary.plan, &hasher);
		ts_module_close(&module);
	}
	struct ts_digest binaries = ts_hasher_finish(&hasher);
	return strcmp(binaries.text, summary->binaries.text) == 0;
}

static struct ts_error *hash_input(struct ts_summary *summary, const struct ts_job_trace *input,
				   struct ts_hasher *binaries, struct ts_hasher *tree)
{
	ts_hasher_field(tree, input->digest.text);
	ts_hasher_field(tree, input->trace->reader->kind);
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		const struct ts_binding *binding = &input->bindings[i];
		hash_module(tree, &binding->module);
		if (!*binding->id.text)
			continue;
		size_t known = ts_string_set_size(&summary->binary_ids);
		uint32_t number = ts_binding_remember(binding, &summary->binary_ids);
		if (number == TS_NOT_FOUND)
			return &ts_enomem;
		if (number != known)
			continue;
		hash_module(binaries, &binding->module);
		ts_plan_hash_builds(binding->module.binary.plan, binaries);
	}
	return NULL;
}

static struct ts_error *identify(const struct ts_tree_job *job)
{
	struct ts_summary *summary = job->summary;
	struct ts_hasher binaries, tree;
	ts_hasher_init(&binaries);
	ts_hasher_init(&tree);
	ts_hasher_field(&tree, PACKAGE_VERSION);
	hash_shape(&tree, job);
	struct ts_error *err = hash_input(summary, job->base.traces.data, &binaries, &tree);
	if (!err && job->baseline.job.traces.size)
		err = hash_input(summary, job->baseline.job.traces.data, &binaries, &tree);
	summary->binaries = ts_hasher_finish(&binaries);
	summary->tree_id = ts_hasher_finish(&tree);
	return err;
}

static int heaviest_first(const void *left, const void *right, void *weights)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	int order = TS_COMPARE(((uint64_t *)weights)[b], ((uint64_t *)weights)[a]);
	return order ? order : TS_COMPARE(a, b);
}

static struct ts_error *describe_tasks(struct ts_summary *summary, const struct ts_trace *trace,
				       const struct ts_shares *shares)
{
	const struct ts_task_vector *tasks = &trace->profile.tasks;
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector order = { 0 };
	for (uint32_t i = 0; i < tasks->size; i++)
		if (shares->threads[i] && !ts_u32_vector_append(&order, i))
			return &ts_enomem;
	if (order.size)
		qsort_r(order.data, order.size, sizeof(*order.data), heaviest_first,
			shares->threads);
	struct ts_json json = { &summary->description, false };
	ts_json_begin_array(&json, "tasks");
	for (size_t i = 0; i < order.size && i < MAX_LISTED_TASKS; i++) {
		const struct ts_task *task = &tasks->data[order.data[i]];
		ts_json_begin_object(&json, NULL);
		ts_json_number(&json, "pid", task->pid);
		ts_json_number(&json, "tid", task->tid);
		ts_json_text(&json, "process", ts_string_set_get(&trace->names, task->process));
		ts_json_text(&json, "name", ts_string_set_get(&trace->names, task->name));
		ts_write_u64_json(&json, "total", shares->threads[order.data[i]]);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	return NULL;
}

static void describe(struct ts_summary *summary, const struct ts_job_trace *input,
		     const struct ts_value *value, const struct ts_reply *reply)
{
	struct ts_json json = { &summary->description, summary->description.size > 0 };
	ts_json_string(&json, "tree_id", summary->tree_id.text);
	ts_json_string(&json, "name", input->name);
	ts_json_string(&json, "kind", input->trace->reader->kind);
	ts_json_number(&json, "size", input->trace->size);
	ts_json_number(&json, "threads", ts_string_set_size(&input->trace->threads));
	ts_json_number(&json, "stacks", summary->tree.stacks.nodes.size - 1);
	ts_json_string(&json, "value", value->name);
	ts_json_string(&json, "unit", value->unit);
	if (input->trace->reader->has_only_first_calls)
		ts_json_bool(&json, "first_calls", true);
	if (summary->is_timed) {
		ts_json_number(&json, "records", summary->timings.record_count);
		ts_json_number(&json, "ticks_per_second", summary->timings.ticks_per_second);
		ts_write_u64_json(&json, "first_ticks", summary->timings.first_ticks);
		ts_write_u64_json(&json, "last_ticks", summary->timings.last_ticks);
	}
	ts_job_trace_write_modules(input, &json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
}

static struct ts_error *claim(void *context, uint64_t bytes)
{
	const struct ts_tree_job *job = context;
	const struct ts_service *service = job->base.request->service;
	return ts_tree_cache_claim(service->trees, job->summary, bytes, memory_limit(service));
}

static struct ts_error *fill(struct ts_tree_job *job, const struct ts_job_trace *input,
			     size_t value)
{
	struct ts_summary *summary = job->summary;
	struct ts_stack_table *stacks = &summary->tree.stacks;
	bool compares = ts_baseline_id(&job->baseline);
	*stacks = (struct ts_stack_table){ .identity = TS_BY_FIELDS,
					   .claim = claim,
					   .claim_context = job };
	summary->is_timed = input->trace->timed && value == input->trace->main_value;
	summary->tree.is_of_samples = ts_trace_yields(input->trace, TS_FORM_SAMPLES);
	struct ts_resolution resolution = {
		.flags = job->demangle ? TS_LOOKUP_NO_LINKAGE : TS_LOOKUP_NO_DEMANGLED,
		.inlines = job->inlines,
		.lines = job->lines && !compares &&
			 (job->has_lines_option || !summary->tree.is_of_samples),
		.value = value,
	};
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 };
	const struct ts_report report = { .input = &named,
					  .warnings = &job->base.reply->warnings,
					  .value = value,
					  .lines = resolution.lines,
					  .per_thread = job->per_thread };
	struct ts_error *err =
		ts_name_trace(&job->base, input, summary->is_timed ? TS_FORM_TIMED : TS_FORM_STACKS,
			      resolution, &named);
	if (err || (summary->tree.is_of_samples &&
		    (err = describe_tasks(summary, input->trace, &named.sites.shares))))
		return err;
	struct ts_json json = { &summary->description, summary->description.size > 0 };
	if (compares && ((err = ts_baseline_fill(&job->baseline, input->trace->values[value].name,
						 resolution, &summary->tree)) ||
			 (err = ts_baseline_describe(&job->baseline, &report, &json))))
		return err;
	err = summary->is_timed ? ts_timings_fill(&summary->timings, stacks, &report)
				: ts_stack_table_fill(stacks, &report);
	return err || !job->inverted ? err : ts_tree_invert(&summary->tree, report.warnings);
}

static struct ts_error *build(struct ts_tree_job *job)
{
	struct ts_summary *summary = job->summary;
	struct ts_reply *reply = job->base.reply;
	ts_summary_deinit(summary);
	struct ts_error *err = ts_trace_job_open(&job->base);
	if (err)
		return err;
	const struct ts_job_trace *input = &job->base.traces.data[0];
	size_t value;
	if ((err = ts_trace_find_value(input->trace, job->value, &value)) ||
	    (err = fill(job, input, value)) || (err = ts_tree_finish(&summary->tree)) ||
	    (err = identify(job)) || (err = ts_cancel_check()))
		return err;
	describe(summary, input, &input->trace->values[value], reply);
	memcpy(summary->misses, reply->head.misses, sizeof(summary->misses));
	summary->is_built = !summary->description.failed;
	return ts_buffer_check(&summary->description);
}

static bool names_stored_trace(const struct ts_tree_job *job)
{
	ts_vector_for_each (part, &job->base.request->parts)
		if (part->spool->size || *part->field)
			return false;
	return job->base.trace_ids.size == 1;
}

/* Only a stored trace is cached. The catalog is asked each time, since it decides who sees it. */
static struct ts_error *find_summary(struct ts_tree_job *job)
{
	const struct ts_request *request = job->base.request;
	const struct ts_service *service = request->service;
	ts_cleanup(ts_file_destroyp) struct ts_file *trace = NULL;
	struct ts_error *err;
	if (names_stored_trace(job) &&
	    (err = ts_find_stored_trace(request, job->base.trace_ids.data[0], &trace)))
		return err;
	ts_cleanup(ts_file_destroyp) struct ts_file *baseline = NULL;
	const char *baseline_id = ts_baseline_id(&job->baseline);
	if (baseline_id && (job->per_thread || !names_stored_trace(job)))
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"a baseline goes with one stored trace, and with no files or "
			"per_thread; store both traces, and give their ids");
	if (baseline_id && (err = ts_find_stored_trace(request, baseline_id, &baseline)))
		return ts_error_prefix(err, "the baseline");
	if (baseline)
		ts_catalog_touch(service->store, baseline);
	struct ts_digest key;
	if (trace) {
		ts_catalog_touch(service->store, trace);
		key = key_of(job, trace, baseline);
	}
	job->summary = ts_tree_cache_borrow(service->trees, trace ? &key : NULL);
	return job->summary ? NULL : &ts_enomem;
}

struct ts_error *ts_tree_job_open(struct ts_tree_job *job)
{
	struct ts_reply *reply = job->base.reply;
	struct ts_error *err;
	if ((err = ts_options_finish(&job->base.request->options)) || (err = find_summary(job)) ||
	    (!is_current(job) && (err = build(job))))
		return err;
	memcpy(reply->head.misses, job->summary->misses, sizeof(reply->head.misses));
	job->json = ts_reply_begin_json(reply);
	ts_json_key(&job->json, NULL);
	ts_buffer_text(job->json.out, ts_buffer_view(&job->summary->description));
	return NULL;
}
