#include "daemon/job/order/order_job.h"

#include <elf.h>

#include "common/module_match.h"
#include "daemon/job/binding.h"
#include "daemon/job/naming.h"
#include "daemon/report/order/merge.h"
#include "daemon/trace/samples.h"

enum {
	MAX_TRACES = 1000,
	DEFAULT_PAGE_SIZE = 4096,
	MIN_PAGE_SIZE = 256,
	MAX_PAGE_SIZE = 1 << 30,
	MAX_LISTED_BYTES = 480, /* With one more name, that fits a warning. */
	/* Any two programs share `main`. With this many functions, one match is no sign of kinship.
	 */
	MANY_FUNCTIONS = 8,
	/* Builds that differ in more than one function of this many are hardly of one version. */
	DRIFT = 10,
};

static const struct ts_trace_job_type type = { .max_traces = MAX_TRACES,
					       .takes = TS_FORM_CALLS | TS_FORM_HOT_CODE,
					       .fails_on_missing = true,
					       .needs_no_lines = true,
					       .is_for_one_module = true,
					       .own_part = "target" };

static uint32_t read_page_size(struct ts_options *options)
{
	const char *text = ts_options_string(options, "page_size", NULL);
	uint64_t size = DEFAULT_PAGE_SIZE;
	if (text && (!ts_parse_size(ts_text_of(text), &size) || size < MIN_PAGE_SIZE ||
		     size > MAX_PAGE_SIZE || (size & (size - 1))))
		ts_options_reject(options, "page_size", text,
				  "a power of two from 256 to 1G, such as 16K");
	return size;
}

void ts_order_job_adopt(struct ts_order_job *job, const char *name, struct ts_trace_job *base)
{
	*job = (struct ts_order_job){
		.base = *base,
		.runs = { .target = &job->functions },
		.graph = { .target = &job->functions },
		.type = type,
	};
	*base = (struct ts_trace_job){ 0 };
	job->type.name = name;
	job->base.type = &job->type;
	struct ts_options *options = &job->base.request->options;
	job->wanted_module = ts_options_string(options, "order_module", NULL);
	job->wanted_value = ts_options_string(options, "value", NULL);
	ts_sample_choice_read(&job->base.samples, options);
	/* Once a module is named, only its own absence matters. */
	job->fails_on_missing = job->base.fails_on_missing;
	job->base.fails_on_missing &= !job->wanted_module;
}

struct ts_error *ts_order_job_init(struct ts_order_job *job, const char *name,
				   struct ts_request *request, struct ts_reply *reply)
{
	struct ts_trace_job base;
	struct ts_error *err = ts_trace_job_init(&base, &type, request, reply);
	ts_order_job_adopt(job, name, &base);
	ts_options_id(&request->options, "target", &job->target_id);
	job->page_size = read_page_size(&request->options);
	return err;
}

void ts_order_job_deinit(struct ts_order_job *job)
{
	ts_call_graph_deinit(&job->graph);
	ts_hot_address_vector_deinit(&job->hot_addresses);
	ts_runs_deinit(&job->runs);
	ts_functions_deinit(&job->functions);
	ts_module_close(&job->target);
	ts_trace_job_deinit(&job->base);
}

static struct ts_error *store_target_part(struct ts_order_job *job)
{
	const struct ts_request *request = job->base.request;
	ts_vector_for_each (part, &request->parts) {
		if (!ts_is_own_part(&job->base, part))
			continue;
		if (*job->target_id.text)
			return ts_error_format(
				TS_ERROR_BAD_REQUEST,
				"the request has more than one target; give one file "
				"part or one id");
		ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
		struct ts_error *err = ts_store_part(request, part, &file);
		if (err)
			return ts_error_prefix(err, "target");
		memcpy(job->target_id.text, file->digest.text, sizeof(file->digest.text));
	}
	return NULL;
}

struct ts_error *ts_order_job_run(struct ts_order_job *job, ts_reply_producer *produce,
				  void *context)
{
	struct ts_error *err;
	if ((err = ts_trace_job_open(&job->base)) || (err = store_target_part(job)))
		return err;
	if (*job->target_id.text) {
		ts_module_open(&job->target, job->base.request, job->target_id.text,
			       job->base.deadline);
		if (job->target.failure)
			return ts_error_prefix(ts_steal(job->target.failure), "target");
		job->binary = &job->target.binary;
	}
	return ts_reply_from_cache(&job->base, job->binary, produce, context);
}

static struct ts_error *load_functions(const struct ts_order_job *job,
				       const struct ts_binary *binary,
				       struct ts_functions *functions)
{
	struct ts_error *err = ts_functions_load(functions, binary->index);
	if (!err && !functions->all.size)
		return ts_error_format(TS_ERROR_NO_SYMBOLS,
				       "%s has no function symbols; give the file from before it "
				       "was stripped",
				       ts_plan_label(binary->plan));
	if (ts_index_info(binary->index)->is_stripped)
		ts_warn(&job->base.reply->warnings,
			"%s is stripped, so only some of its functions are known; give the file "
			"from before it was stripped",
			ts_plan_label(binary->plan));
	return err;
}

/* One trace, on its way to becoming a run. */
struct reading {
	const char *label;
	const struct ts_binary *binary;
	const struct ts_functions *functions;
	struct ts_u32_vector used;
	size_t addresses, misses;
	struct ts_named_trace named;

	/* Of a profile. */
	struct ts_order_job *job;
	size_t value;
	struct ts_u32_vector site_functions; /* The target's, or TS_NOT_FOUND. */
	uint32_t caller;
};

static void reading_deinit(struct reading *reading)
{
	ts_u32_vector_deinit(&reading->used);
	ts_u32_vector_deinit(&reading->site_functions);
	ts_named_trace_deinit(&reading->named);
}

static struct ts_error *choose_value(struct ts_order_job *job, const struct ts_trace *trace,
				     size_t *ret)
{
	struct ts_error *err = ts_trace_find_value(trace, job->wanted_value, ret);
	if (err || !ts_trace_yields(trace, TS_FORM_SAMPLES))
		return err;
	job->value_name = trace->values[ts_measure_of(trace, *ret)].name;
	if (!ts_value_is_of_memory(&trace->values[*ret]))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "the value %s counts memory, and not time in code; choose another",
			       job->value_name);
}

/* Other reports on a profile do without the names of a wrong build. */
static struct ts_error *refuse_mismatch(const struct ts_job_trace *input)
{
	for (size_t i = 0; i < input->trace->modules.size; i++)
		if (!input->bindings[i].excluded && input->bindings[i].verification == TS_MISMATCH)
			return ts_error_format(TS_ERROR_MISMATCH,
					       "%s: the binary is not the build that was profiled; "
					       "give that build",
					       input->trace->modules.data[i].name);
	return NULL;
}

static struct ts_error *add_samples(void *context, const struct ts_event *events, size_t count)
{
	struct reading *reading = context;
	struct ts_error *err = NULL;
	for (const struct ts_event *event = events; event < events + count && !err; event++) {
		uint32_t function =
			reading->site_functions.data[ts_sites_find(&reading->named.sites, event)];
		if (event->weight && function != TS_NOT_FOUND)
			err = ts_call_graph_add(&reading->job->graph,
						event->depth > 1 ? reading->caller : TS_NOT_FOUND,
						function, event->weight);
		reading->caller = function;
	}
	return err;
}

/* Only a sample's innermost call counts as an arc. Those further out may have been made once. */
static struct ts_error *weigh_functions(struct ts_order_job *job, struct reading *reading)
{
	const struct ts_sites *sites = &reading->named.sites;
	for (size_t i = 0; i < sites->all.size; i++) {
		const struct ts_site *site = &sites->all.data[i];
		struct ts_hot_address hot = { site->address, sites->shares.sites.data[i] };
		uint32_t function = TS_NOT_FOUND;
		if (site->module != TS_NO_MODULE && !site->is_excluded && !site->reason)
			function = ts_extents_find(&reading->functions->all, site->address);
		if (function != TS_NOT_FOUND && reading->functions != &job->functions)
			function =
				ts_find_counterpart(reading->functions, function, &job->functions);
		else if (function != TS_NOT_FOUND && hot.weight &&
			 !ts_hot_address_vector_append(&job->hot_addresses, hot))
			return &ts_enomem;
		if (!ts_u32_vector_append(&reading->site_functions, function))
			return &ts_enomem;
	}
	reading->job = job;
	return ts_trace_read(reading->named.trace, reading->value, add_samples, reading);
}

static struct ts_error *find_used(struct ts_order_job *job, const struct ts_job_trace *input,
				  struct reading *reading)
{
	struct ts_error *err = choose_value(job, input->trace, &reading->value);
	struct ts_resolution resolution = { .flags = TS_LOOKUP_NO_DEMANGLED,
					    .value = reading->value };
	if (err ||
	    (err = ts_name_trace(&job->base, input, TS_FORM_CALLS, resolution, &reading->named)) ||
	    (err = refuse_mismatch(input)))
		return job->base.traces.size > 1 ? ts_error_prefix(err, "%s", reading->label) : err;
	ts_vector_for_each (site, &reading->named.sites.all) {
		if (site->is_excluded || site->module == TS_NO_MODULE)
			continue;
		reading->addresses++;
		uint32_t function =
			site->reason ? TS_NOT_FOUND
				     : ts_extents_find(&reading->functions->all, site->address);
		if (function == TS_NOT_FOUND) {
			reading->misses++;
			job->base.reply->head.misses[TS_REASON_NOT_COVERED] += !site->reason;
			continue;
		}
		if (!ts_u32_vector_append(&reading->used, function))
			return &ts_enomem;
	}
	return NULL;
}

/* Even the right build is of no use without its symbols. */
static struct ts_error *check_misses(const struct reading *reading)
{
	const char *binary = ts_plan_label(reading->binary->plan);
	if (reading->misses > reading->addresses / 2)
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"%s: %zu of its %zu addresses are in no function of %s; give "
			"the build that was traced, with its symbols",
			reading->label, reading->misses, reading->addresses, binary);
	return NULL;
}

static const struct ts_module *ordered_module_of(const struct ts_job_trace *input,
						 enum ts_run_source *source_ret)
{
	*source_ret = ts_trace_yields(input->trace, TS_FORM_SAMPLES) ? TS_RUN_OF_SAMPLES
								     : TS_RUN_OF_HOOKS;
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		if (input->bindings[i].excluded)
			continue;
		if (input->trace->modules.data[i].has_breakpoints)
			*source_ret = TS_RUN_OF_BREAKPOINTS;
		return &input->bindings[i].module;
	}
	return NULL;
}

/* The functions of the build that the last trace came from, which the next one usually shares. */
struct traced_build {
	const struct ts_binary *binary;
	struct ts_functions functions;
};

static void traced_build_deinit(struct traced_build *build)
{
	ts_functions_deinit(&build->functions);
}

static struct ts_error *read_trace(struct ts_order_job *job, const struct ts_job_trace *input,
				   struct traced_build *build, struct reading *reading)
{
	struct ts_error *err = NULL;
	if (!ts_same_binary(reading->binary, job->binary)) {
		reading->functions = &build->functions;
		if (!build->binary || !ts_same_binary(reading->binary, build->binary)) {
			ts_functions_deinit(&build->functions);
			build->binary = reading->binary;
			err = load_functions(job, build->binary, &build->functions);
			size_t count =
				err ? 0
				    : ts_count_new_functions(&build->functions, &job->functions);
			job->new_functions =
				count > job->new_functions ? count : job->new_functions;
		}
	}
	return err || (err = find_used(job, input, reading)) ? err : check_misses(reading);
}

static struct ts_error *add_run(struct ts_order_job *job, size_t trace, struct traced_build *build)
{
	const struct ts_job_trace *input = &job->base.traces.data[trace];
	enum ts_run_source source;
	const struct ts_module *module = ordered_module_of(input, &source);
	job->has_exact_run |= source != TS_RUN_OF_HOOKS;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer label = { 0 };
	ts_order_job_append_label(job, trace, &label);
	ts_cleanup(reading_deinit) struct reading reading = { .label = ts_buffer_c_string(&label),
							      .functions = &job->functions };
	if (!reading.label)
		return &ts_enomem;
	struct ts_error *err = NULL;
	bool is_profile = source == TS_RUN_OF_SAMPLES;
	if (module && !module->failure) {
		reading.binary = &module->binary;
		if (!(err = read_trace(job, input, build, &reading)) && is_profile)
			err = weigh_functions(job, &reading);
	} else if (module && job->fails_on_missing) {
		err = ts_error_prefix(ts_error_copy(module->failure), "%s", job->ordered.name);
	} else if (module) {
		err = find_used(job, input, &reading); /* Only to count its misses. */
	}
	if (!err && !reading.addresses)
		ts_warn(&job->base.reply->warnings, "%s has no %s in %s", reading.label,
			is_profile ? "sample" : "call", job->ordered.name);
	return err ? err : ts_runs_add(&job->runs, reading.functions, &reading.used, source);
}

static struct ts_error *report_unmatched(const struct ts_order_job *job)
{
	const struct ts_string_set *unmatched = &job->runs.unmatched;
	size_t count = ts_string_set_size(unmatched), listed = 0;
	size_t matched = ts_string_set_size(&job->runs.matched);
	if (!count)
		return NULL;
	const char *binary = ts_plan_label(job->binary->plan);
	if (!matched || (matched == 1 && count >= MANY_FUNCTIONS))
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"%s has %s of the %zu functions that ran in %s; give a build "
			"of the same program, with its symbols",
			binary, matched ? "only one" : "none", count + matched, job->ordered.name);
	/* Inlining takes most functions out of some programs, but it brings no new ones. */
	bool has_lost_many = job->has_exact_run && count * DRIFT > count + matched;
	if (!has_lost_many && (job->new_functions < MANY_FUNCTIONS ||
			       job->new_functions * DRIFT <= job->functions.all.size))
		return NULL;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer names = { 0 };
	for (; listed < count && names.size < MAX_LISTED_BYTES; listed++)
		ts_buffer_format(&names, "%s%.160s", listed ? ", " : "",
				 ts_string_set_get(unmatched, listed).data);
	if (listed < count)
		ts_buffer_format(&names, " and %zu more, which the format json lists",
				 count - listed);
	ts_warn(&job->base.reply->warnings,
		"%zu of %zu traced functions matched nothing in %s, which seems to be another "
		"version or to have other flags; record again. They are %.*s",
		count, count + matched, binary, TS_TEXT_ARGS(ts_buffer_view(&names)));
	return NULL;
}

/* Nobody chose the libraries of a trace that needs no hooks, so its one program is meant. */
static uint32_t default_module(const struct ts_trace *trace)
{
	if (ts_trace_yields(trace, TS_FORM_SAMPLES))
		return ts_program_module(trace);
	uint32_t found = TS_NO_MODULE;
	for (uint32_t i = 0; i < trace->modules.size; i++) {
		if (!ts_may_be_program(trace->modules.data[i].name))
			continue;
		if (found != TS_NO_MODULE || !trace->modules.data[i].has_breakpoints)
			return TS_NO_MODULE;
		found = i;
	}
	return trace->modules.size > 1 ? found : TS_NO_MODULE;
}

static struct ts_error *choose_binary(struct ts_order_job *job)
{
	struct ts_error *err;
	const struct ts_functions *target = job->binary ? &job->functions : NULL;
	const struct ts_trace *first = job->base.traces.data->trace;
	uint32_t program = default_module(first);
	if (!job->wanted_module && !target && program != TS_NO_MODULE)
		job->wanted_module = first->modules.data[program].name;
	if ((target && (err = load_functions(job, job->binary, &job->functions))) ||
	    (err = ts_choose_ordered_module(&job->base, job->wanted_module, target, &job->ordered)))
		return err;
	if (target)
		return NULL;
	job->binary = &job->ordered.module->binary;
	return job->binary->index ? load_functions(job, job->binary, &job->functions) : NULL;
}

struct ts_error *ts_order_job_collect(struct ts_order_job *job)
{
	struct ts_error *err = choose_binary(job);
	ts_cleanup(traced_build_deinit) struct traced_build build = { 0 };
	for (size_t i = 0; !err && i < job->base.traces.size; i++)
		err = add_run(job, i, &build);
	if (err || (err = report_unmatched(job)))
		return err;
	if (!job->runs.function_count && !job->ordered.module->failure && job->value_name)
		return ts_error_format(
			TS_ERROR_BAD_TRACE,
			"there is no sample in %s; record for longer, or choose another "
			"module with -e FILE or order_module (--order-module)",
			job->ordered.name);
	if (!job->runs.function_count && !job->ordered.module->failure)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "there is no call in %s; record a run that uses it, with "
				       "'tracesymc record --kind cygprofile'",
				       job->ordered.name);
	return NULL;
}

struct ts_error *ts_order_job_order(const struct ts_order_job *job, struct ts_u32_vector *order)
{
	struct ts_error *err = ts_runs_merge(&job->runs, job->page_size, order);
	return err ? err : ts_put_hot_code_first(&job->graph, order);
}

void ts_order_job_append_label(const struct ts_order_job *job, size_t trace, struct ts_buffer *out)
{
	const char *name = job->base.traces.data[trace].name;
	if (!*name && job->base.traces.size == 1)
		ts_buffer_string(out, "the trace");
	else if (!*name)
		ts_buffer_format(out, "trace %zu", trace + 1);
	for (; *name; name++)
		ts_buffer_append(out, (unsigned char)*name < ' ' ? "?" : name, 1);
}

void ts_order_job_write_summary(const struct ts_order_job *job, struct ts_json *json)
{
	const struct ts_plan *plan = job->binary->plan;
	ts_json_string(json, "module", job->ordered.name);
	ts_json_begin_object(json, "binary");
	ts_json_string(json, "build_id", plan ? plan->build_id : NULL);
	ts_json_string(json, "digest", plan ? plan->named->digest.text : NULL);
	ts_json_end_object(json);
	ts_json_string_set(json, "unmatched", &job->runs.unmatched);
	ts_json_number(json, "unresolved", ts_reply_unresolved(job->base.reply));
	ts_warnings_write_json(&job->base.reply->warnings, json);
}

void ts_order_job_write_trace(const struct ts_order_job *job, size_t trace, struct ts_json *json)
{
	const struct ts_job_trace *input = &job->base.traces.data[trace];
	ts_json_string(json, "name", *input->name ? input->name : NULL);
	ts_json_string(json, "kind", input->trace->reader->kind);
	ts_job_trace_write_modules(input, json);
}

void ts_order_job_write_function(const struct ts_order_job *job, uint32_t function,
				 struct ts_json *json)
{
	const struct ts_function_name *first = ts_first_name(&job->functions, function);
	ts_json_text(json, "name", first->name.linkage);
	ts_json_text(json, "function", first->name.demangled);
	ts_json_begin_array(json, "aliases");
	ts_for_each_name (name, &job->functions, function)
		if (name != first)
			ts_json_text(json, NULL, name->name.linkage);
	ts_json_end_array(json);
	ts_json_number(json, "size", job->functions.all.data[function].size);
}

struct ts_error *ts_order_job_require_linked(const struct ts_order_job *job)
{
	if (job->ordered.module->failure)
		return ts_error_prefix(ts_error_copy(job->ordered.module->failure), "%s",
				       job->ordered.name);
	if (ts_index_info(job->binary->index)->type == ET_REL)
		return ts_error_format(TS_ERROR_BAD_BINARY,
				       "%s is an object file, which has no pages yet; give the "
				       "linked program or library",
				       ts_plan_label(job->binary->plan));
	return NULL;
}
