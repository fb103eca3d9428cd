#include "daemon/report/order/runs.h"

/* What is known about one of the target's names. Many may share a stem, so each range of them is
 * walked only once, and what came of it is noted at its first name. */
enum {
	UNIT_TAKEN = 1 << 0,
	STEM_TAKEN = 1 << 1,
	STEM_HAS_STRAYS = 1 << 2,
	IN_RUN = 1 << 3, /* At a function's first name. */
	NEW_CLONES_TAKEN = 1 << 4,
};

struct matcher {
	const struct ts_functions *traced, *target;
	uint8_t *marks;
	struct ts_u32_vector *run;
	bool out_of_memory;
};

void ts_runs_deinit(struct ts_runs *runs)
{
	ts_vector_for_each (run, &runs->all)
		ts_u32_vector_deinit(run);
	ts_run_vector_deinit(&runs->all);
	ts_string_set_deinit(&runs->matched);
	ts_string_set_deinit(&runs->unmatched);
}

/* Whether the mark is new. */
static bool mark(struct matcher *matcher, uint32_t name, uint8_t flag)
{
	bool is_new = !(matcher->marks[name] & flag);
	matcher->marks[name] |= flag;
	return is_new;
}

static void take(struct matcher *matcher, uint32_t name)
{
	uint32_t function = matcher->target->names.data[name].function;
	if (mark(matcher, matcher->target->all.data[function].name, IN_RUN) &&
	    !ts_u32_vector_append(matcher->run, function))
		matcher->out_of_memory = true;
}

static bool take_from_unit(struct matcher *matcher, const struct ts_function_key *key)
{
	struct ts_name_range range = ts_functions_with_key(matcher->target, key);
	if (ts_name_range_is_empty(range))
		return false;
	if (mark(matcher, range.first, UNIT_TAKEN))
		for (uint32_t name = range.first; name < range.end; name++)
			take(matcher, name);
	return true;
}

/* A stray is in a unit where the traced build has no function of its stem: the local clone of a
 * global function, or what link-time optimization has moved. Any of that stem may be its source. */
static bool take_strays(struct matcher *matcher, const struct ts_function_key *key)
{
	struct ts_name_range range = ts_functions_with_stem(matcher->target, key);
	if (ts_name_range_is_empty(range))
		return false;
	bool is_new = mark(matcher, range.first, STEM_TAKEN);
	for (uint32_t name = range.first; is_new && name < range.end; name++) {
		const struct ts_function_key *its_function_key =
			&matcher->target->names.data[name].key;
		if (ts_name_range_is_empty(
			    ts_functions_with_key(matcher->traced, its_function_key))) {
			mark(matcher, range.first, STEM_HAS_STRAYS);
			take(matcher, name);
		}
	}
	return matcher->marks[range.first] & STEM_HAS_STRAYS;
}

static bool match(struct matcher *matcher, uint32_t function)
{
	bool found = false;
	ts_for_each_name (name, matcher->traced, function) {
		found |= take_from_unit(matcher, &name->key);
		found |= take_strays(matcher, &name->key);
	}
	return found;
}

/* The part of @p range, whose names have one key, that is called @p linkage. */
static struct ts_name_range called(const struct ts_functions *functions, struct ts_name_range range,
				   struct ts_text linkage)
{
	const struct ts_function_name *names = functions->names.data + range.first;
	size_t count = range.end - range.first;
	return (struct ts_name_range){
		range.first +
			ts_partition_point(i, count,
					   ts_text_compare(names[i].name.linkage, linkage) < 0),
		range.first +
			ts_partition_point(i, count,
					   ts_text_compare(names[i].name.linkage, linkage) <= 0),
	};
}

/* A clone that the traced build has too ran only if the trace says so. A new one may have run. */
static bool match_exactly(struct matcher *matcher, uint32_t function)
{
	const struct ts_functions *traced = matcher->traced, *target = matcher->target;
	if (traced == target) {
		take(matcher, target->all.data[function].name);
		return true;
	}
	bool found = false;
	ts_for_each_name (name, traced, function) {
		struct ts_name_range clones = ts_functions_with_key(target, &name->key);
		struct ts_name_range same = called(target, clones, name->name.linkage);
		for (uint32_t i = same.first; i < same.end; i++)
			take(matcher, i);
		found |= !ts_name_range_is_empty(same);
		if (ts_name_range_is_empty(same) || !mark(matcher, clones.first, NEW_CLONES_TAKEN))
			continue;
		struct ts_name_range known = ts_functions_with_key(traced, &name->key);
		for (uint32_t i = clones.first; i < clones.end; i++)
			if (ts_name_range_is_empty(
				    called(traced, known, target->names.data[i].name.linkage)))
				take(matcher, i);
	}
	return found || match(matcher, function);
}

static bool match_sample(struct matcher *matcher, uint32_t function)
{
	uint32_t counterpart = ts_find_counterpart(matcher->traced, function, matcher->target);
	if (counterpart != TS_NOT_FOUND)
		take(matcher, matcher->target->all.data[counterpart].name);
	/* Samples tell which of a function's clones ran, if it is the same build. */
	return matcher->traced == matcher->target || match(matcher, function);
}

static void reverse(uint32_t *first, uint32_t *end)
{
	for (; first + 1 < end; first++) {
		uint32_t last = *--end;
		*end = *first;
		*first = last;
	}
}

/* A release has no XRay runtime, and its linker would warn of these names. */
static bool is_of_xray_runtime(const struct ts_functions *functions, struct ts_text name)
{
	struct ts_function_key runtime = ts_function_key_of(TS_TEXT("__xray_init"), TS_TEXT(""));
	return (ts_text_starts_with(name, TS_TEXT("_GLOBAL__sub_I_xray_")) ||
		ts_text_starts_with(name, TS_TEXT("_GLOBAL__sub_I_sanitizer_"))) &&
	       !ts_name_range_is_empty(ts_functions_with_stem(functions, &runtime));
}

/* Every process runs the initializers of globals before all else, but Clang does not instrument
 * them. Those that the trace lacks go to its front. */
static void take_initializers(struct matcher *matcher)
{
	struct ts_u32_vector *run = matcher->run;
	size_t traced = run->size;
	for (const char *const *prefix = ts_initializer_prefixes; *prefix; prefix++) {
		struct ts_name_range range =
			ts_functions_with_prefix(matcher->target, ts_text_of(*prefix));
		for (uint32_t name = range.first; name < range.end; name++) {
			const struct ts_function_key *key = &matcher->target->names.data[name].key;
			if (!key->is_cold && !is_of_xray_runtime(matcher->target, key->stem))
				take(matcher, name);
		}
	}
	reverse(run->data, run->data + traced);
	reverse(run->data + traced, run->data + run->size);
	reverse(run->data, run->data + run->size);
}

uint32_t ts_find_counterpart(const struct ts_functions *traced, uint32_t function,
			     const struct ts_functions *target)
{
	if (traced == target)
		return function;
	ts_for_each_name (name, traced, function) {
		struct ts_name_range range = ts_functions_with_key(target, &name->key);
		for (uint32_t i = range.first; i < range.end; i++)
			if (ts_text_equal(target->names.data[i].name.linkage, name->name.linkage))
				return target->names.data[i].function;
		if (!ts_name_range_is_empty(range))
			return target->names.data[range.first].function;
		range = ts_functions_with_stem(target, &name->key);
		if (range.end - range.first == 1 &&
		    ts_name_range_is_empty(
			    ts_functions_with_key(traced, &target->names.data[range.first].key)))
			return target->names.data[range.first].function;
	}
	return TS_NOT_FOUND;
}

struct ts_error *ts_runs_add(struct ts_runs *runs, const struct ts_functions *traced,
			     const struct ts_u32_vector *used, enum ts_run_source source)
{
	static bool (*const matchers[])(struct matcher *, uint32_t) = {
		[TS_RUN_OF_HOOKS] = match,
		[TS_RUN_OF_BREAKPOINTS] = match_exactly,
		[TS_RUN_OF_SAMPLES] = match_sample,
	};
	ts_cleanup_free uint8_t *marks = calloc(runs->target->names.size + 1, sizeof(*marks));
	if (!marks || !ts_run_vector_append(&runs->all, (struct ts_u32_vector){ 0 }))
		return &ts_enomem;
	struct matcher matcher = { traced, runs->target, marks, ts_vector_last(&runs->all), false };
	ts_vector_for_each (function, used) {
		if (source == TS_RUN_OF_BREAKPOINTS && ts_first_name(traced, *function)->is_fixed)
			continue;
		struct ts_string_set *names =
			matchers[source](&matcher, *function) ? &runs->matched : &runs->unmatched;
		struct ts_text name = ts_first_name(traced, *function)->name.linkage;
		if (ts_string_set_add(names, name) == TS_NOT_FOUND || matcher.out_of_memory)
			return &ts_enomem;
	}
	if (matcher.run->size && source == TS_RUN_OF_HOOKS)
		take_initializers(&matcher);
	if (matcher.out_of_memory)
		return &ts_enomem;
	if ((runs->function_count += matcher.run->size) > TS_MAX_RUN_FUNCTIONS)
		return ts_error_format(
			TS_ERROR_TOO_LARGE,
			"the traces' functions add up to more than %d; give fewer traces",
			TS_MAX_RUN_FUNCTIONS);
	return NULL;
}

size_t ts_count_new_functions(const struct ts_functions *traced, const struct ts_functions *target)
{
	size_t count = 0;
	for (uint32_t function = 0; function < target->all.size; function++) {
		bool is_new = true;
		ts_for_each_name (name, target, function)
			is_new &=
				!name->key.is_cold && !name->is_fixed &&
				ts_name_range_is_empty(ts_functions_with_stem(traced, &name->key));
		count += is_new;
	}
	return count;
}

uint32_t *ts_runs_count_uses(const struct ts_runs *runs)
{
	uint32_t *uses = calloc(runs->target->all.size + 1, sizeof(*uses));
	for (size_t i = 0; uses && i < runs->all.size; i++)
		ts_vector_for_each (function, &runs->all.data[i])
			uses[*function]++;
	return uses;
}
