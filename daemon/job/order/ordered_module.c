#include "daemon/job/order/ordered_module.h"

#include <strings.h>

#include "common/module_match.h"
#include "common/symbol_map.h"

enum {
	MAX_LISTED_MODULES = 8
};

TS_DEFINE_VECTOR(candidate_vector, struct ts_ordered_module)

static struct ts_ordered_module module_of(const struct ts_job_trace *input, size_t number)
{
	return (struct ts_ordered_module){ input->trace->modules.data[number].name,
					   &input->bindings[number].module };
}

static struct ts_text base_name(const char *name)
{
	return ts_text_base_name(ts_text_of(name));
}

/* The surest last. A base name lets traces of several builds or installations be merged. */
enum module_likeness {
	UNLIKE,
	SAME_BASE_NAME,
	SAME_MODULE,
};

static enum module_likeness likeness_of(struct ts_ordered_module a, struct ts_ordered_module b)
{
	if (ts_same_binary(&a.module->binary, &b.module->binary) || strcmp(a.name, b.name) == 0)
		return SAME_MODULE;
	return ts_text_equal(base_name(a.name), base_name(b.name)) ? SAME_BASE_NAME : UNLIKE;
}

static void exclude_others(struct ts_job_trace *input, struct ts_ordered_module chosen)
{
	struct ts_binding *bindings = input->bindings;
	size_t closest = 0;
	enum module_likeness best = UNLIKE;
	for (size_t i = 0; i < input->trace->modules.size; i++) {
		enum module_likeness likeness = likeness_of(module_of(input, i), chosen);
		if (likeness > best) {
			best = likeness;
			closest = i;
		}
	}
	for (size_t i = 0; i < input->trace->modules.size; i++)
		bindings[i].excluded =
			best == UNLIKE ||
			(i != closest && !ts_same_binary(&bindings[i].module.binary,
							 &bindings[closest].module.binary));
}

static bool is_wanted(struct ts_ordered_module candidate, const char *wanted)
{
	const struct ts_plan *plan = candidate.module->binary.plan;
	if (strcmp(candidate.name, wanted) == 0 ||
	    ts_text_equal(base_name(candidate.name), ts_text_of(wanted)))
		return true;
	return plan && (strcasecmp(plan->named->digest.text, wanted) == 0 ||
			(plan->build_id && strcasecmp(plan->build_id, wanted) == 0));
}

enum filter {
	ANY,
	WITH_BINARY,
};

/* The modules that pass, each once. */
static bool list_candidates(const struct ts_trace_job *job, const char *wanted, enum filter filter,
			    struct candidate_vector *candidates)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set seen = { 0 };
	ts_vector_for_each (input, &job->traces) {
		for (size_t i = 0; i < input->trace->modules.size; i++) {
			struct ts_ordered_module candidate = module_of(input, i);
			const struct ts_binary *binary = &candidate.module->binary;
			if ((wanted && !is_wanted(candidate, wanted)) ||
			    (filter == WITH_BINARY && !binary->index))
				continue;
			const char *key = binary->index ? binary->plan->key.text : candidate.name;
			uint32_t number = ts_string_set_add(&seen, ts_text_of(key));
			if (!candidate_vector_ensure(candidates, number, candidate))
				return false;
		}
	}
	return true;
}

/* Nobody means to link the kernel's code or a JIT's with a program. */
static bool is_worth_offering(struct ts_ordered_module candidate)
{
	return candidate.name[0] != '[' &&
	       !ts_text_starts_with(ts_text_of(candidate.name), TS_TEXT(TS_JIT_MAP_PREFIX));
}

static struct ts_error *refuse(const char *cause, const struct candidate_vector *candidates)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer names = { 0 };
	size_t count = 0;
	for (int programs = 1; programs >= 0; programs--)
		ts_vector_for_each (candidate, candidates)
			if (is_worth_offering(*candidate) &&
			    ts_may_be_program(candidate->name) == programs &&
			    count++ < MAX_LISTED_MODULES)
				ts_buffer_format(&names, "%s%.200s", count > 1 ? ", " : "",
						 candidate->name);
	if (!count)
		return ts_error_format(TS_ERROR_UNBOUND, "%s; record a native program", cause);
	return ts_error_format(
		TS_ERROR_UNBOUND,
		"%s; choose one of %.*s%s with -e FILE or order_module (--order-module)", cause,
		TS_TEXT_ARGS(ts_buffer_view(&names)),
		count > MAX_LISTED_MODULES ? " and others" : "");
}

/* The share of the names in either binary that both have. */
static struct ts_error *measure_overlap(const struct ts_index *index,
					const struct ts_functions *target, double *ret)
{
	ts_cleanup(ts_functions_deinit) struct ts_functions functions = { 0 };
	struct ts_error *err = ts_functions_load(&functions, index);
	size_t shared = 0;
	ts_vector_for_each (name, &functions.names)
		shared += !ts_name_range_is_empty(ts_functions_with_stem(target, &name->key));
	*ret = (double)shared / (double)(functions.names.size + target->names.size - shared);
	return err;
}

static struct ts_error *find_most_like(const struct candidate_vector *candidates,
				       const struct ts_functions *target,
				       struct ts_ordered_module *ret)
{
	double best = -1;
	ts_vector_for_each (candidate, candidates) {
		double overlap;
		struct ts_error *err =
			measure_overlap(candidate->module->binary.index, target, &overlap);
		if (err)
			return err;
		if (overlap > best) {
			best = overlap;
			*ret = *candidate;
		}
	}
	return NULL;
}

static void exclude_all_others(struct ts_trace_job *job, struct ts_ordered_module chosen)
{
	ts_vector_for_each (input, &job->traces)
		exclude_others(input, chosen);
}

static bool excludes_a_candidate(const struct ts_trace_job *job, const char *wanted)
{
	ts_vector_for_each (input, &job->traces)
		for (size_t i = 0; i < input->trace->modules.size; i++)
			if (input->bindings[i].excluded && input->bindings[i].module.binary.index &&
			    (!wanted || is_wanted(module_of(input, i), wanted)))
				return true;
	return false;
}

/* No module that is wanted has a binary. The caller's policy decides about one that is there. */
static struct ts_error *choose_missing(struct ts_trace_job *job, const char *wanted,
				       struct ts_ordered_module *ret)
{
	ts_cleanup(candidate_vector_deinit) struct candidate_vector candidates = { 0 };
	if (!list_candidates(job, wanted, ANY, &candidates))
		return &ts_enomem;
	if (candidates.size) {
		*ret = candidates.data[0];
		exclude_all_others(job, *ret);
		return NULL;
	}
	if (!list_candidates(job, NULL, ANY, &candidates))
		return &ts_enomem;
	if (candidates.size)
		return refuse("the module to be ordered is in no trace", &candidates);
	return ts_error_format(TS_ERROR_BAD_TRACE, "there is no call to order; record a program "
						   "with 'tracesymc record --kind cygprofile'");
}

struct ts_error *ts_choose_ordered_module(struct ts_trace_job *job, const char *wanted,
					  const struct ts_functions *target,
					  struct ts_ordered_module *ret)
{
	ts_cleanup(candidate_vector_deinit) struct candidate_vector candidates = { 0 };
	if (!list_candidates(job, wanted, WITH_BINARY, &candidates))
		return &ts_enomem;
	if (!candidates.size)
		return choose_missing(job, wanted, ret);
	*ret = candidates.data[0];
	struct ts_error *err =
		target && candidates.size > 1 ? find_most_like(&candidates, target, ret) : NULL;
	if (err)
		return err;
	exclude_all_others(job, *ret);
	if (!target && excludes_a_candidate(job, wanted))
		return refuse("an orderfile is for one module, and there are several", &candidates);
	return NULL;
}
