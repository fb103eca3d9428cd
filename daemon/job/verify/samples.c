/* Verifies a sampled profile by its stacks.
 *
 * A sample may be at any instruction, but its callers follow calls, as in stacks.c. Among a million
 * stacks, though, some are what an unwinder found after it lost its way. So a return address that
 * follows no call, a stray, counts only if its stack goes on soundly, and a build is refuted only
 * by strays that are common, or neighbours as they are in code that has moved. */
#include <elf.h>
#include <inttypes.h>

#include "daemon/job/verify/conclusion.h"
#include "daemon/job/verify/frames.h"
#include "daemon/job/verify/verify.h"

enum {
	/* In bits, as in stacks.c. */
	WEIGHT_OF_CALL = 4,
	WEIGHT_OF_CALLEE = 8,
	WEIGHT_TO_VERIFY = 12,

	STACKS_PER_STRAY = 50, /* Strays in more of a module's stacks refute it. */
	STACKS_PER_ESCAPE = 10,
	MIN_NEIGHBOURS = 3,
	MIN_OUTSIDE_CODE = 4,
	LINKS_PER_DOUBT = 4, /* Calls through several tail calls cannot be followed. */
	/* Signal handlers, coroutines and Go's runtime return to the start of a function. */
	START_SIZE = 8,
	FUNCTION_ALIGNMENT = 16,
	MAX_FOLLOWED_LINKS = 200, /* Of one module. */
	MAX_LINKS = 1000000,
};

enum place {
	UNCHECKED,
	SAMPLED,
	AFTER_CALL,
	ENTRY,
	STRAY,
	OUTSIDE_CODE,
};

struct checked_site {
	struct ts_code_function function, target;
	enum place place;
	bool may_interrupt; /* Its caller may be at any instruction. */
	bool is_counted;    /* It is out of place in a stack that has no excuse. */
};

/* A function that a direct call has led to. */
struct link {
	uint32_t caller, callee; /* Sites. */
	uint64_t count;
};
TS_DEFINE_VECTOR(link_vector, struct link)

struct evidence {
	uint64_t stacks, stray_stacks;
	uint64_t last_stack, last_stray_stack;
};

struct verifier {
	const struct ts_job_trace *input;
	const struct ts_sites *sites;
	struct ts_code code; /* Its error is the verifier's. */
	struct ts_answer answer;
	struct checked_site *checked; /* By site. */
	struct evidence *evidence;    /* By module. */
	struct ts_u32_vector order;   /* The sites to check, by module and address. */
	struct ts_u32_vector stack;   /* Sites, from the outermost. */
	uint64_t stack_number;
	struct ts_pair_set link_numbers;
	struct link_vector links;
};

static void verifier_deinit(struct verifier *verifier)
{
	ts_code_deinit(&verifier->code);
	ts_answer_deinit(&verifier->answer);
	free(verifier->checked);
	free(verifier->evidence);
	ts_u32_vector_deinit(&verifier->order);
	ts_u32_vector_deinit(&verifier->stack);
	ts_pair_set_deinit(&verifier->link_numbers);
	link_vector_deinit(&verifier->links);
}

static uint32_t module_of(const struct verifier *verifier, uint32_t site)
{
	return verifier->sites->all.data[site].module;
}

static const struct ts_binary *binary_of(const struct verifier *verifier, uint32_t site)
{
	return &verifier->input->bindings[module_of(verifier, site)].module.binary;
}

static struct ts_code_function find_function(struct verifier *verifier,
					     const struct ts_index *index, uint64_t address)
{
	if (!verifier->code.err)
		verifier->code.err =
			ts_index_lookup(index, address, TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED,
					&verifier->answer);
	return verifier->code.err ? (struct ts_code_function){ 0 }
				  : ts_function_in(&verifier->answer);
}

/* Go's signal handler makes the interrupted code seem to have called these. */
static bool is_injected(struct ts_text name)
{
	return ts_text_starts_with(name, TS_TEXT("runtime.asyncPreempt")) ||
	       ts_text_starts_with(name, TS_TEXT("runtime.sigpanic"));
}

/* Some writers of pprof do not step back from a return address, or do so by an instruction. */
static enum place place_return_address(struct verifier *verifier, const struct ts_binary *binary,
				       uint64_t address, struct checked_site *checked)
{
	uint64_t after = ts_after_step_back(binary->index, address), target;
	if (ts_code_follows_call(&verifier->code, binary, after, &target)) {
		if (target)
			checked->target = find_function(verifier, binary->index, target);
		if (checked->target.start != target)
			checked->target = (struct ts_code_function){ 0 };
		return AFTER_CALL;
	}
	if (ts_code_follows_call(&verifier->code, binary, address, &target))
		return UNCHECKED;
	/* Stripped, the return from a signal handler is an aligned address without a name. */
	struct ts_code_function function = find_function(verifier, binary->index, after);
	checked->may_interrupt |= !function.start || after == function.start;
	if (function.start ? after - function.start <= START_SIZE : after % FUNCTION_ALIGNMENT == 0)
		return ENTRY;
	return STRAY;
}

static void check_site(struct verifier *verifier, uint32_t number)
{
	const struct ts_site *site = &verifier->sites->all.data[number];
	const struct ts_binary *binary = binary_of(verifier, number);
	struct checked_site *checked = &verifier->checked[number];
	if (site->reason == TS_REASON_OUTSIDE_CODE || site->reason == TS_REASON_OUTSIDE_SEGMENTS) {
		checked->place = OUTSIDE_CODE;
		return;
	}
	if (site->reason == TS_REASON_NO_PROGRAM)
		return;
	checked->function = find_function(verifier, binary->index, site->address);
	struct ts_text name = verifier->answer.symbol.linkage;
	checked->may_interrupt = ts_is_signal_return(name) || is_injected(name) ||
				 (!site->is_return_address && !checked->function.start);
	if (!site->is_return_address)
		checked->place = SAMPLED;
	else if (ts_code_is_readable(&verifier->code, binary))
		checked->place = place_return_address(verifier, binary, site->address, checked);
}

static bool is_in_file(const struct verifier *verifier, uint32_t site)
{
	uint32_t module = module_of(verifier, site);
	return module != TS_NO_MODULE && *verifier->input->trace->modules.data[module].name != '[';
}

/* Whether the frame that @p callee returns to may have been interrupted, by a signal or the kernel.
 */
static bool may_interrupt(const struct verifier *verifier, uint32_t callee)
{
	const struct checked_site *checked = &verifier->checked[callee];
	if (checked->may_interrupt || !is_in_file(verifier, callee))
		return true;
	const char *path = verifier->input->trace->modules.data[module_of(verifier, callee)].name;
	return checked->place != AFTER_CALL && ts_may_hold_signal_return(path);
}

static struct ts_error *count_link(struct verifier *verifier, uint32_t caller, uint32_t callee)
{
	struct ts_code_function function = verifier->checked[callee].function;
	if (!verifier->checked[caller].target.size || !function.size ||
	    module_of(verifier, caller) != module_of(verifier, callee) ||
	    verifier->links.size == MAX_LINKS)
		return NULL;
	uint32_t number = ts_pair_set_add(&verifier->link_numbers, caller, function.start);
	if (number == TS_NOT_FOUND ||
	    (number == verifier->links.size &&
	     !link_vector_append(&verifier->links, (struct link){ caller, callee, 0 })))
		return &ts_enomem;
	verifier->links.data[number].count++;
	return NULL;
}

static struct ts_error *weigh_stack(struct verifier *verifier)
{
	const uint32_t *stack = verifier->stack.data;
	uint64_t number = ++verifier->stack_number;
	/* An unwinder that is lost hardly finds its way again. */
	uint32_t outer_module = TS_NO_MODULE;
	bool goes_on = false;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < verifier->stack.size && !err; i++) {
		struct checked_site *checked = &verifier->checked[stack[i]];
		uint32_t module = module_of(verifier, stack[i]);
		bool is_innermost = i + 1 == verifier->stack.size;
		if (!is_in_file(verifier, stack[i]))
			continue;
		goes_on |= outer_module != TS_NO_MODULE && outer_module != module;
		outer_module = module;
		struct evidence *evidence = &verifier->evidence[module];
		evidence->stacks += evidence->last_stack != number;
		evidence->last_stack = number;
		if (checked->place == OUTSIDE_CODE)
			checked->is_counted |= goes_on || is_innermost;
		if (checked->place == STRAY && goes_on &&
		    (is_innermost || !may_interrupt(verifier, stack[i + 1]))) {
			checked->is_counted = true;
			evidence->stray_stacks += evidence->last_stray_stack != number;
			evidence->last_stray_stack = number;
		}
		goes_on |= checked->place == AFTER_CALL;
		if (!is_innermost)
			err = count_link(verifier, stack[i], stack[i + 1]);
	}
	return err;
}

static struct ts_error *read_events(void *context, const struct ts_event *events, size_t count)
{
	struct verifier *verifier = context;
	struct ts_error *err = NULL;
	for (const struct ts_event *event = events; event < events + count && !err; event++) {
		verifier->stack.size = event->depth - 1;
		if (!ts_u32_vector_append(&verifier->stack, ts_sites_find(verifier->sites, event)))
			return &ts_enomem;
		if (event->weight)
			err = weigh_stack(verifier);
	}
	return err;
}

/* What the sites and the links of one module come to. */
struct summary {
	uint64_t sites, calls, strays, outside_code;
	uint64_t longest_run, stray_address;
	uint64_t links, followed_links, broken_links, escapes, escape_address;
	bool gives_names;
};

static void sum_sites(const struct verifier *verifier, const uint32_t *sites, struct summary *sum)
{
	uint64_t run = 0, last_function = 0, functions = 0;
	for (size_t i = 0; i < sum->sites; i++) {
		const struct checked_site *checked = &verifier->checked[sites[i]];
		const struct ts_site *site = &verifier->sites->all.data[sites[i]];
		sum->gives_names |= !site->reason;
		sum->calls += checked->place == AFTER_CALL;
		sum->outside_code += checked->place == OUTSIDE_CODE && checked->is_counted;
		if (checked->place == AFTER_CALL)
			run = functions = last_function = 0;
		if (checked->place != STRAY || !checked->is_counted)
			continue;
		if (!sum->strays++)
			sum->stray_address = site->address + 1;
		/* The labels of one interpreter loop are neighbours too, and lie about on its
		 * stack. */
		functions += checked->function.start != last_function || !last_function;
		last_function = checked->function.start;
		if (++run > sum->longest_run && functions > 1)
			sum->longest_run = run;
	}
}

/* A tail call or a skipped frame may lie between a call and its callee, unless the function that
 * is called has no way out. */
static void sum_link(struct verifier *verifier, const struct link *link, struct summary *sum)
{
	const struct ts_binary *binary = binary_of(verifier, link->caller);
	struct ts_code_function target = verifier->checked[link->caller].target;
	const struct checked_site *callee = &verifier->checked[link->callee];
	if (target.start == callee->function.start || target.name == callee->function.name) {
		sum->links++;
		return;
	}
	if (callee->place != SAMPLED && callee->place != AFTER_CALL)
		return;
	if (sum->followed_links++ >= MAX_FOLLOWED_LINKS ||
	    ts_code_leads_into(&verifier->code, binary, target, callee->function) ||
	    ts_code_has_indirect_jump(&verifier->code, binary, target))
		return;
	sum->broken_links++;
	if (callee->place == SAMPLED && !callee->may_interrupt &&
	    !ts_code_may_leave(&verifier->code, binary, target)) {
		sum->escapes += link->count;
		sum->escape_address = verifier->sites->all.data[link->callee].address;
	}
}

static struct ts_conclusion decide(const struct evidence *evidence, const struct summary *sum)
{
	struct ts_conclusion conclusion = { .gives_names = sum->gives_names };
	if (STACKS_PER_STRAY * evidence->stray_stacks > evidence->stacks ||
	    sum->longest_run >= MIN_NEIGHBOURS)
		conclusion.mismatch =
			ts_mismatch("%" PRIu64 " of %" PRIu64 " return addresses, such "
				    "as %#" PRIx64 ", follow no call",
				    sum->strays, sum->strays + sum->calls, sum->stray_address);
	else if (sum->outside_code >= MIN_OUTSIDE_CODE && sum->outside_code > sum->calls)
		conclusion.mismatch =
			ts_mismatch("%" PRIu64 " frames are outside its code", sum->outside_code);
	else if (STACKS_PER_ESCAPE * sum->escapes > evidence->stacks)
		conclusion.mismatch =
			ts_mismatch("the sample at %#" PRIx64 " is not in the function "
				    "that its caller calls",
				    sum->escape_address);
	conclusion.is_verified = (WEIGHT_OF_CALL * sum->calls) + (WEIGHT_OF_CALLEE * sum->links) >=
					 WEIGHT_TO_VERIFY &&
				 !sum->strays && !sum->outside_code && !sum->escapes &&
				 LINKS_PER_DOUBT * sum->broken_links <= sum->links;
	return conclusion;
}

static int compare_sites(const void *left, const void *right, void *context)
{
	const struct ts_site *sites = context;
	const struct ts_site *a = &sites[*(const uint32_t *)left];
	const struct ts_site *b = &sites[*(const uint32_t *)right];
	return a->module != b->module ? TS_COMPARE(a->module, b->module)
				      : TS_COMPARE(a->location, b->location);
}

static int compare_links(const void *left, const void *right, void *context)
{
	const struct link *a = left, *b = right;
	uint32_t first = module_of(context, a->caller), second = module_of(context, b->caller);
	if (first != second)
		return TS_COMPARE(first, second);
	if (a->count != b->count)
		return TS_COMPARE(b->count, a->count);
	return a->caller != b->caller ? TS_COMPARE(a->caller, b->caller)
				      : TS_COMPARE(a->callee, b->callee);
}

/* Every stack begins in the C library, and perf gives no build-id to a file in which no sample
 * ends. Nobody acts on those frames' names. */
static bool is_idle_c_library(const struct verifier *verifier, uint32_t module)
{
	const struct ts_shares *shares = &verifier->sites->shares;
	struct ts_text name =
		ts_text_base_name(ts_text_of(verifier->input->trace->modules.data[module].name));
	return (ts_text_starts_with(name, TS_TEXT("libc.so")) ||
		ts_text_starts_with(name, TS_TEXT("ld-linux"))) &&
	       ts_percent_of(shares->modules[module].self, shares->total) < 1;
}

static struct ts_error *conclude_all(const struct ts_trace_job *job, struct verifier *verifier)
{
	const struct ts_u32_vector *order = &verifier->order;
	const struct link_vector *links = &verifier->links;
	if (links->size)
		qsort_r(links->data, links->size, sizeof(*links->data), compare_links, verifier);
	for (size_t site = 0, link = 0; site < order->size;) {
		uint32_t module = module_of(verifier, order->data[site]);
		struct summary sum = { 0 };
		const uint32_t *sites = &order->data[site];
		for (; site < order->size && module_of(verifier, order->data[site]) == module;
		     site++)
			sum.sites++;
		sum_sites(verifier, sites, &sum);
		for (;
		     link < links->size && module_of(verifier, links->data[link].caller) == module;
		     link++)
			sum_link(verifier, &links->data[link], &sum);
		if (verifier->code.err)
			return ts_steal(verifier->code.err);
		sum.gives_names &= !verifier->input->trace->modules.data[module].build_id;
		sum.gives_names &= !is_idle_c_library(verifier, module);
		struct ts_error *err = ts_conclude_or_warn(
			job, verifier->input, module, decide(&verifier->evidence[module], &sum));
		if (err)
			return err;
	}
	return NULL;
}

/* Unwinding may have refuted it already, which is test enough for a presumed build-id. A symbol map
 * has no code to compare. */
static bool needs_verifying(const struct ts_job_trace *input, uint32_t number)
{
	const struct ts_trace_module *module = &input->trace->modules.data[number];
	const struct ts_binding *binding = &input->bindings[number];
	bool is_in_doubt = module->is_build_id_presumed && !input->trace->is_unwound;
	return (!module->build_id || is_in_doubt) && ts_bound_index(input, number) &&
	       binding->verification != TS_MISMATCH && !ts_module_is_symbol_map(&binding->module);
}

struct ts_error *ts_verify_samples(const struct ts_trace_job *job, const struct ts_job_trace *input,
				   const struct ts_sites *sites, size_t value)
{
	const struct ts_trace_module_vector *modules = &input->trace->modules;
	ts_cleanup(verifier_deinit) struct verifier verifier = {
		input, sites, .code.store = job->request->service->store
	};
	struct ts_u32_vector *order = &verifier.order;
	for (uint32_t i = 0; i < sites->all.size; i++) {
		const struct ts_site *site = &sites->all.data[i];
		if (site->module != TS_NO_MODULE && needs_verifying(input, site->module) &&
		    !ts_location_is_unmapped(modules->data[site->module].locations,
					     site->location) &&
		    !ts_u32_vector_append(order, i))
			return &ts_enomem;
	}
	if (!order->size)
		return NULL;
	verifier.checked = calloc(sites->all.size, sizeof(*verifier.checked));
	verifier.evidence = calloc(modules->size, sizeof(*verifier.evidence));
	if (!verifier.checked || !verifier.evidence)
		return &ts_enomem;
	/* One binary is open at a time. */
	qsort_r(order->data, order->size, sizeof(*order->data), compare_sites, sites->all.data);
	ts_vector_for_each (site, order)
		check_site(&verifier, *site);
	struct ts_error *err = ts_trace_read(input->trace, value, read_events, &verifier);
	return err ? err : conclude_all(job, &verifier);
}
