#include "daemon/job/coverage.h"

#include "common/module_match.h"
#include "common/symbol_map.h"

/* Below these shares, what a binary lacks is not worth a warning. Even one with symbols has a few
 * samples in stubs and padding. */
#define MIN_SELF_PERCENT 1.0
#define MIN_TOTAL_PERCENT 25.0

struct coverage {
	uint32_t module;
	uint64_t nameless; /* The weight of the samples that end in it, and get no name. */
	uint64_t total;
};

static int worst_first(const void *left, const void *right)
{
	const struct coverage *a = left, *b = right;
	if (a->nameless != b->nameless)
		return TS_COMPARE(b->nameless, a->nameless);
	return a->total != b->total ? TS_COMPARE(b->total, a->total)
				    : TS_COMPARE(a->module, b->module);
}

static bool is_jit_map(const struct ts_trace_module *module)
{
	return ts_text_starts_with(ts_text_of(module->name), TS_TEXT(TS_JIT_MAP_PREFIX));
}

/* Nobody has debug information for the code that the kernel supplies to a process. */
static bool is_supplied_by_kernel(const struct ts_trace_module *module)
{
	return module->name[0] == '[' && !module->base_symbol;
}

static void warn(const struct ts_trace_job *job, const struct ts_job_trace *input,
		 const struct coverage *coverage, uint64_t whole)
{
	const struct ts_trace_module *module = &input->trace->modules.data[coverage->module];
	const struct ts_binding *binding = &input->bindings[coverage->module];
	const struct ts_error *failure = binding->module.failure;
	const char *build_id = module->build_id ? module->build_id : "unknown";
	struct ts_warnings *warnings = &job->reply->warnings;
	double nameless = ts_percent_of(coverage->nameless, whole);
	if (is_jit_map(module) && ts_module_reason(&binding->module) == TS_REASON_MODULE_MISSING) {
		ts_warn(warnings,
			"the JIT map %s is missing; %.1f%% of the samples end in its code: have "
			"the "
			"runtime write it (node --perf-basic-prof, java -XX:+DumpPerfMapAtExit), "
			"and "
			"give it with the profile",
			module->name, nameless);
		return;
	}
	if (failure) {
		bool is_missing = failure->code == TS_ERROR_MISSING && module->build_id;
		ts_warn(warnings,
			"%s (build-id %s) has no binary; %.1f%% of the samples end in it, and "
			"%.1f%% have a frame in it%s %s",
			module->name, build_id, nameless, ts_percent_of(coverage->total, whole),
			is_missing ? ";" : ":",
			is_missing
				? "upload that build with `tracesymc upload` or POST /v1/binaries"
				: failure->message);
		return;
	}
	if (binding->verification == TS_MISMATCH) {
		ts_warn(warnings,
			"%s has no names; %.1f%% of the samples end in it, and %.1f%% have a frame "
			"in it",
			module->name, nameless, ts_percent_of(coverage->total, whole));
		return;
	}
	if (is_supplied_by_kernel(module))
		return;
	bool matters = ts_percent_of(binding->share.self, whole) >= MIN_SELF_PERCENT ||
		       ts_percent_of(coverage->total, whole) >= MIN_TOTAL_PERCENT;
	if (nameless >= MIN_SELF_PERCENT && ts_module_is_symbol_map(&binding->module))
		ts_warn(warnings,
			"%s has no name for the code in which %.1f%% of the samples end: its map "
			"lists "
			"no function there, or several; give the map as it was when the recording "
			"ended",
			module->name, nameless);
	else if (nameless >= MIN_SELF_PERCENT)
		ts_warn(warnings,
			"%s (build-id %s) has no name for the code in which %.1f%% of the samples "
			"end: upload the debug file of that build",
			module->name, build_id, nameless);
	else if (matters && !job->type->needs_no_lines)
		ts_module_warn(&binding->module, module->name, warnings);
}

/* Every frame of a dump matters, however few there are. */
static void warn_of_dumped(const struct ts_trace_job *job, const struct ts_job_trace *input,
			   uint32_t number)
{
	const struct ts_trace_module *module = &input->trace->modules.data[number];
	const struct ts_module *bound = &input->bindings[number].module;
	struct ts_warnings *warnings = &job->reply->warnings;
	if (bound->failure && bound->failure->code == TS_ERROR_MISSING && module->build_id)
		ts_warn(warnings,
			"%s (build-id %s) has no binary, so its frames have no names and end their "
			"stacks; give that very build with -e, or upload it",
			module->name, module->build_id);
	else if (bound->failure || !is_supplied_by_kernel(module))
		ts_module_warn(bound, module->name, warnings);
	if (bound->binary.index && !ts_index_info(bound->binary.index)->has_program)
		ts_warn(warnings,
			"%s: stacks end here, since a debug file lacks the unwind tables; give or "
			"upload the program too, stripped or not",
			module->name);
}

struct ts_error *ts_report_coverage(const struct ts_trace_job *job,
				    const struct ts_job_trace *input, const struct ts_sites *sites)
{
	const struct ts_shares *shares = &sites->shares;
	size_t count = input->trace->modules.size;
	ts_cleanup_free struct coverage *all = calloc(count + 1, sizeof(*all));
	if (!all)
		return &ts_enomem;
	for (uint32_t i = 0; i < count; i++) {
		all[i] = (struct coverage){ .module = i, .total = shares->modules[i].total };
		input->bindings[i].share = shares->modules[i];
		input->bindings[i].has_share = true;
	}
	for (size_t i = 0; i < sites->all.size; i++)
		if (sites->all.data[i].reason && sites->all.data[i].module != TS_NO_MODULE)
			input->bindings[sites->all.data[i].module].nameless +=
				shares->sites.data[i];
	for (size_t i = 0; i < count; i++)
		all[i].nameless = input->bindings[i].nameless;
	qsort(all, count, sizeof(*all), worst_first);
	for (size_t i = 0; i < count; i++) {
		if (!all[i].total || input->bindings[all[i].module].excluded)
			continue;
		if (ts_trace_yields(input->trace, TS_FORM_THREADS))
			warn_of_dumped(job, input, all[i].module);
		else
			warn(job, input, &all[i], shares->total);
	}
	if (!shares->samples)
		ts_warn(&job->reply->warnings,
			"no sample is left; check the value, process, thread and times that were "
			"chosen, and that the program ran for long enough");
	return NULL;
}

static bool is_stripped(const struct ts_binding *binding)
{
	const struct ts_index *index = binding->module.binary.index;
	return index && ts_index_info(index)->is_stripped &&
	       !ts_module_is_symbol_map(&binding->module);
}

static bool has_symbols_for(const struct ts_job_trace *input, const char *name)
{
	for (size_t i = 0; i < input->trace->modules.size; i++)
		if (input->bindings[i].module.binary.index && !is_stripped(&input->bindings[i]) &&
		    ts_text_equal(ts_text_base_name(ts_text_of(input->trace->modules.data[i].name)),
				  ts_text_base_name(ts_text_of(name))))
			return true;
	return false;
}

/* A library that is stripped on both sides, as a system's are, is judged as one function. */
static const char *lack_of(const struct ts_binding *binding, const char *name,
			   const struct ts_job_trace *other)
{
	if (binding->module.failure)
		return "has no binary";
	if (binding->verification == TS_MISMATCH)
		return "has the binary of another build";
	return is_stripped(binding) && (ts_may_be_program(name) || has_symbols_for(other, name))
		       ? "is stripped"
		       : NULL;
}

/* A stripped Go program still names its functions. */
static bool has_nameless_frames(const struct ts_sites *sites, uint32_t module)
{
	ts_vector_for_each (site, &sites->all)
		if (site->module == module && site->reason)
			return true;
	return false;
}

struct ts_error *ts_check_names_for_verdict(const struct ts_job_trace *input,
					    const struct ts_sites *sites,
					    const struct ts_job_trace *other)
{
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		const struct ts_trace_module *module = &input->trace->modules.data[i];
		const struct ts_binding *binding = &input->bindings[i];
		/* A program's functions can grow by what they call. */
		uint64_t weight =
			ts_may_be_program(module->name) ? binding->share.total : binding->nameless;
		if (binding->excluded || is_supplied_by_kernel(module) ||
		    (binding->has_share &&
		     ts_percent_of(weight, sites->shares.total) < MIN_SELF_PERCENT))
			continue;
		const char *lack = lack_of(binding, module->name, other);
		if (lack && has_nameless_frames(sites, i))
			return ts_error_format(TS_ERROR_UNBOUND,
					       "%s (build-id %s) %s, so fail_above cannot judge "
					       "its functions; give "
					       "the build that ran, with its symbols, or leave the "
					       "module out with "
					       "exclude_module",
					       module->name,
					       module->build_id ? module->build_id : "unknown",
					       lack);
	}
	return NULL;
}
