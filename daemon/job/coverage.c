#include "daemon/job/coverage.h"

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

static void warn(const struct ts_trace_job *job, const struct ts_job_trace *input,
		 const struct coverage *coverage, uint64_t whole)
{
	const struct ts_trace_module *module = &input->trace->modules.data[coverage->module];
	const struct ts_binding *binding = &input->bindings[coverage->module];
	const struct ts_error *failure = binding->module.failure;
	const char *build_id = module->build_id ? module->build_id : "unknown";
	struct ts_warnings *warnings = &job->reply->warnings;
	double nameless = ts_percent_of(coverage->nameless, whole);
	if (failure) {
		bool is_missing = failure->code == TS_ERROR_MISSING && module->build_id;
		ts_warn(warnings,
			"%s (build-id %s) has no binary; %.1f%% of the samples end in it, and "
			"%.1f%% have a frame in it: %s",
			module->name, build_id, nameless, ts_percent_of(coverage->total, whole),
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
	/* Nobody has debug information for the code that the kernel supplies. */
	if (module->name[0] == '[' && !module->base_symbol)
		return;
	bool matters = ts_percent_of(binding->share.self, whole) >= MIN_SELF_PERCENT ||
		       ts_percent_of(coverage->total, whole) >= MIN_TOTAL_PERCENT;
	if (nameless >= MIN_SELF_PERCENT)
		ts_warn(warnings,
			"%s (build-id %s) has no name for the code in which %.1f%% of the samples "
			"end: upload the debug file of that build",
			module->name, build_id, nameless);
	else if (matters && !job->type->needs_no_lines)
		ts_module_warn(&binding->module, module->name, warnings);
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
			all[sites->all.data[i].module].nameless += shares->sites.data[i];
	qsort(all, count, sizeof(*all), worst_first);
	for (size_t i = 0; i < count && all[i].total; i++)
		if (!input->bindings[all[i].module].excluded)
			warn(job, input, &all[i], shares->total);
	if (!shares->samples)
		ts_warn(&job->reply->warnings,
			"no sample is left; check the value, process, thread and times that were "
			"chosen, and that the program ran for long enough");
	return NULL;
}
