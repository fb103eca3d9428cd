#include "daemon/job/log_placing.h"

#include <elf.h>

#include "common/module_match.h"
#include "common/scan.h"
#include "daemon/job/verify/conclusion.h"
#include "daemon/job/verify/frames.h"

enum {
	/* In bits, how unlikely each sign is at a wrong place. */
	WEIGHT_OF_CALL = 4,
	WEIGHT_OF_CALLEE = 8,
	WEIGHT_OF_NAME = 8,
	/* What a place needs beyond the bits that it took to choose it among the others. Frames
	 * that name no module may be of any. */
	MARGIN_IF_NAMED = 8,
	MARGIN_IF_UNNAMED = 14,
	WEIGHT_TO_BELIEVE = 12, /* That doubtful text is a stack. */

	MAX_DEPTH = 256, /* A deeper stack is taken in parts. */
	MAX_HANDLER_DEPTH = 3,
	MIN_BARE_STACK = 3,
	MAX_PLACEMENTS = 1000000,
	MAX_PROBES = 8000000,
	SIGNAL_RETURN_ALIGNMENT = 16, /* On x86-64. */
	VALGRIND_PROGRAM_BIAS = 0x108000,
};

struct entry {
	uint64_t serial;
	uint64_t address; /* With `is_in_process` as logged, and otherwise at link time. */
	uint64_t name;	  /* A hash of what the log calls it, or 0. */
	uint32_t module;  /* TS_NO_MODULE if there is no binary to look at. */
	enum ts_log_style style;
	enum ts_log_rule rule;
	uint8_t step;
	bool is_in_process, is_pc, is_doubtful;
	bool is_repeat; /* As in a recursion, so it is no further sign. */
	bool is_placed;
};

struct module_facts {
	bool is_known, is_program, has_bias;
	uint64_t start, end; /* Of its code. */
	uint64_t bias;	     /* The latest. The stacks of a process follow each other. */
};

struct fit {
	uint64_t bias;
	unsigned step, weight, calls;
	unsigned inside;    /* The run-time addresses that are then in the code. */
	size_t interrupted; /* The position of the frame that follows no call, plus one. */
	bool is_possible, has_root;
};

struct placer {
	const struct ts_trace_job *job;
	const struct ts_job_trace *input;
	struct ts_log_symbols *symbols;
	struct ts_code code; /* It also keeps the first error. */
	struct ts_answer answer;
	struct module_facts *modules;
	/* By a hash of a stack, where its anchor was found, or 0. Each crash has another bias. */
	struct ts_pair_set searches;
	struct ts_u64_vector anchors;
	uint64_t probes;
	struct entry stack[MAX_DEPTH];
	size_t depth;
	bool needs_placing;
};

static void placer_deinit(struct placer *placer)
{
	ts_code_deinit(&placer->code);
	ts_answer_deinit(&placer->answer);
	free(placer->modules);
	ts_pair_set_deinit(&placer->searches);
	ts_u64_vector_deinit(&placer->anchors);
}

static bool is_unnamed(const struct ts_job_trace *input, uint32_t module)
{
	return strcmp(input->trace->modules.data[module].name, TS_PROGRAM_MODULE) == 0;
}

static const struct ts_binary *binary_of(const struct placer *placer, uint32_t module)
{
	return &placer->input->bindings[module].module.binary;
}

static const struct module_facts *facts_of(struct placer *placer, uint32_t module)
{
	struct module_facts *facts = &placer->modules[module];
	const struct ts_index *index = binary_of(placer, module)->index;
	struct ts_error **err = &placer->code.err;
	if (facts->is_known || *err)
		return facts;
	facts->is_known = true;
	facts->start = UINT64_MAX;
	for (size_t i = 1; i < ts_index_info(index)->section_count; i++) {
		struct ts_section section;
		if ((*err = ts_index_section(index, i, &section)))
			return facts;
		if (!(section.flags & SHF_EXECINSTR))
			continue;
		facts->start = section.address < facts->start ? section.address : facts->start;
		if (section.address + section.size > facts->end)
			facts->end = section.address + section.size;
	}
	facts->start = facts->start < facts->end ? facts->start : facts->end;
	*err = ts_is_program(index, &facts->is_program);
	return facts;
}

/* After an error, the answer is stale, and the job about to end. */
static const struct ts_answer *look_up(struct placer *placer, uint32_t module, uint64_t address)
{
	if (!placer->code.err)
		placer->code.err = ts_index_lookup(binary_of(placer, module)->index, address,
						   TS_LOOKUP_SYMBOL, &placer->answer);
	return &placer->answer;
}

static uint64_t return_address(const struct placer *placer, const struct entry *entry,
			       uint64_t address, unsigned step)
{
	if (entry->rule == TS_RULE_RETURNS_OR_STEPPED)
		return address + step;
	if (entry->rule != TS_RULE_STEPPED)
		return address;
	return entry->step ? address + entry->step
			   : ts_after_step_back(binary_of(placer, entry->module)->index, address);
}

static bool has_name(const struct entry *entry, const struct ts_answer *answer)
{
	return entry->name && (entry->name == ts_hash_stem(answer->symbol.linkage) ||
			       entry->name == ts_hash_stem(answer->symbol.demangled));
}

static bool is_root(struct ts_text name)
{
	static const char *const names[] = { "main", "_start", "start_thread", NULL };
	return ts_text_any(name, ts_text_equal, names);
}

/* The frame before the one that is weighed. */
struct callee {
	uint64_t start;
	bool follows_call;
};

/* Only the first frame, and one after a signal's return, may follow no call. */
static void weigh(struct placer *placer, size_t position, struct fit *fit, struct callee *callee)
{
	const struct entry *entry = &placer->stack[position];
	const struct ts_binary *binary = binary_of(placer, entry->module);
	uint64_t address = entry->address - (entry->is_in_process ? fit->bias : 0), target = 0;
	uint64_t returned = return_address(placer, entry, address, fit->step);
	bool may_follow = !entry->is_pc && ts_code_is_readable(&placer->code, binary);
	bool is_call = may_follow && ts_code_follows_call(&placer->code, binary, returned, &target);
	bool is_after_call = is_call || (!may_follow && !entry->is_pc);
	uint64_t pc = ts_log_style_has(entry->style, TS_SHAPE_STEPS_PC) ? returned : address;
	const struct ts_answer *found = look_up(placer, entry->module, returned);
	bool is_signal_return = ts_is_signal_return(found->symbol.linkage);
	found = look_up(placer, entry->module, is_after_call ? returned - 1 : pc);
	if (found->reason == TS_REASON_OUTSIDE_CODE) {
		fit->is_possible &= is_unnamed(placer->input, entry->module);
		*callee = (struct callee){ 0 };
		return;
	}
	if (may_follow && !is_call && !is_signal_return) {
		fit->is_possible &= !callee->follows_call && !fit->interrupted;
		fit->interrupted = fit->interrupted ? fit->interrupted : position + 1;
	}
	fit->inside += entry->is_in_process;
	fit->calls += is_call;
	fit->has_root |= is_root(found->symbol.linkage);
	if (!entry->is_repeat)
		fit->weight += (is_call ? WEIGHT_OF_CALL : 0) +
			       (target && target == callee->start ? WEIGHT_OF_CALLEE : 0) +
			       (has_name(entry, found) ? WEIGHT_OF_NAME : 0);
	*callee = (struct callee){ ts_function_in(found).start, is_call && !is_signal_return };
}

/* With @p gives_up, only whether it is possible counts if it is not. */
static struct fit try_step(struct placer *placer, uint32_t module, uint64_t bias, unsigned step,
			   bool gives_up)
{
	struct fit fit = { .bias = bias, .step = step, .is_possible = true };
	struct callee callee = { 0 };
	for (size_t i = 0; i < placer->depth && (fit.is_possible || !gives_up); i++) {
		if (placer->stack[i].module == module)
			weigh(placer, i, &fit, &callee);
		else
			callee = (struct callee){ 0 };
		placer->probes += gives_up;
	}
	return fit;
}

/* A frame whose writer may or may not have stepped back, or NULL. */
static const struct entry *find_unsure(const struct placer *placer)
{
	for (size_t i = 0; i < placer->depth; i++)
		if (placer->stack[i].rule == TS_RULE_RETURNS_OR_STEPPED)
			return &placer->stack[i];
	return NULL;
}

static struct fit try_bias(struct placer *placer, uint32_t module, uint64_t bias, bool gives_up)
{
	const struct entry *unsure = find_unsure(placer);
	struct fit usual = try_step(placer, module, bias, unsure ? unsure->step : 0, gives_up);
	if (!unsure)
		return usual;
	struct fit other = try_step(placer, module, bias, !unsure->step, gives_up);
	if (other.is_possible != usual.is_possible && gives_up)
		return other.is_possible ? other : usual;
	return other.weight > usual.weight ? other : usual;
}

static bool is_near(const struct entry *a, const struct entry *b, const struct module_facts *facts)
{
	uint64_t distance =
		a->address > b->address ? a->address - b->address : b->address - a->address;
	return a->module == b->module && a->is_in_process && b->is_in_process &&
	       distance < facts->end - facts->start;
}

static uint64_t hash_around(const struct placer *placer, const struct entry *anchor)
{
	uint64_t hash = anchor->address % TS_SMALLEST_PAGE;
	for (size_t i = 0; i < placer->depth; i++) {
		const struct entry *entry = &placer->stack[i];
		if (!is_near(entry, anchor, &placer->modules[anchor->module]))
			continue;
		const uint64_t fields[] = {
			hash,	      i,	   entry->address - anchor->address, entry->name,
			entry->style, entry->is_pc
		};
		hash = ts_hash_bytes(fields, sizeof(fields));
	}
	return hash;
}

/* Whether all frames that name the module are then in its code. */
static bool fits_in(const struct placer *placer, uint32_t module, uint64_t bias)
{
	const struct module_facts *facts = &placer->modules[module];
	for (size_t i = 0; i < placer->depth; i++)
		if (placer->stack[i].module == module && placer->stack[i].is_in_process &&
		    placer->stack[i].address - bias - facts->start > facts->end - facts->start)
			return false;
	return true;
}

static bool may_follow_call(struct placer *placer, const struct entry *anchor, uint64_t address)
{
	const struct ts_binary *binary = binary_of(placer, anchor->module);
	uint64_t target;
	if (anchor == placer->stack || anchor->is_pc || anchor[-1].module != anchor->module ||
	    !ts_code_is_readable(&placer->code, binary))
		return true;
	for (unsigned step = 0; step <= (anchor->rule == TS_RULE_RETURNS_OR_STEPPED); step++)
		if (ts_code_follows_call(&placer->code, binary,
					 return_address(placer, anchor, address, step), &target))
			return true;
	return false;
}

/* Try @p anchor on each page of the code. Returns its link-time address, or 0. */
static uint64_t search(struct placer *placer, const struct entry *anchor)
{
	const struct module_facts *facts = &placer->modules[anchor->module];
	bool is_named = !is_unnamed(placer->input, anchor->module);
	uint64_t found = 0, count = 0;
	unsigned best = 0, second = 0;
	for (uint64_t at = facts->start + ((anchor->address - facts->start) % TS_SMALLEST_PAGE);
	     at <= facts->end && at < anchor->address; at += TS_SMALLEST_PAGE) {
		if (++placer->probes > MAX_PROBES || placer->code.err)
			return 0;
		if (is_named && !fits_in(placer, anchor->module, anchor->address - at))
			continue;
		count++;
		if (!may_follow_call(placer, anchor, at))
			continue;
		struct fit fit = try_bias(placer, anchor->module, anchor->address - at, true);
		if (fit.is_possible && (!found || fit.weight > best)) {
			second = best;
			best = fit.weight;
			found = at;
		} else if (fit.is_possible && fit.weight > second) {
			second = fit.weight;
		}
	}
	if (is_named && count == 1)
		return found;
	unsigned needed = is_named ? MARGIN_IF_NAMED : MARGIN_IF_UNNAMED;
	for (; count > 1; count /= 2)
		needed++;
	return best >= needed && best >= second + MARGIN_IF_NAMED ? found : 0;
}

static uint64_t search_once(struct placer *placer, const struct entry *anchor)
{
	uint64_t key = hash_around(placer, anchor);
	uint32_t number = ts_pair_set_find(&placer->searches, anchor->module, key);
	if (number != TS_NOT_FOUND)
		return placer->anchors.data[number];
	uint64_t found = search(placer, anchor);
	if (!placer->code.err && placer->anchors.size < MAX_PLACEMENTS &&
	    (!ts_u64_vector_append(&placer->anchors, found) ||
	     ts_pair_set_add(&placer->searches, anchor->module, key) == TS_NOT_FOUND))
		placer->code.err = &ts_enomem;
	return found;
}

/* The outermost frames are the surest to follow a call. Frames that name no module may be of
 * several, so two of each group of neighbours are tried. */
static bool search_stack(struct placer *placer, uint32_t module, struct fit *ret)
{
	const struct entry *stack = placer->stack;
	for (size_t i = placer->depth; i-- && !placer->code.err;) {
		size_t tried = 0, neighbours = 0;
		for (size_t j = 0; j < placer->depth; j++) {
			bool is_neighbour = is_near(&stack[i], &stack[j], &placer->modules[module]);
			tried += is_neighbour && j > i;
			neighbours += is_neighbour && j != i;
		}
		if (stack[i].module != module || !stack[i].is_in_process || tried > 1 ||
		    (!neighbours && is_unnamed(placer->input, module)))
			continue;
		uint64_t found = search_once(placer, &stack[i]);
		if (found)
			*ret = try_bias(placer, module, stack[i].address - found, false);
		if (found || !is_unnamed(placer->input, module))
			return found;
	}
	return false;
}

static bool is_believed(struct placer *placer, uint32_t module, const struct fit *fit)
{
	return fit->is_possible &&
	       (fit->weight >= WEIGHT_TO_BELIEVE ||
		(!ts_code_is_readable(&placer->code, binary_of(placer, module)) && fit->has_root &&
		 fit->inside >= MIN_BARE_STACK));
}

/* Where nothing needs to be found, a stack that does not fit is left for verification to refuse. */
static bool place_module(struct placer *placer, uint32_t module, struct fit *ret)
{
	const struct module_facts *facts = facts_of(placer, module);
	bool is_in_process = false, is_sure = false, is_of_valgrind = false;
	for (size_t i = 0; i < placer->depth; i++) {
		const struct entry *entry = &placer->stack[i];
		is_in_process |= entry->module == module && entry->is_in_process;
		is_sure |= entry->module == module && !entry->is_doubtful;
		is_of_valgrind |= entry->style == TS_LOG_VALGRIND;
	}
	*ret = try_bias(placer, module, 0, false);
	if (!is_in_process || ts_index_info(binary_of(placer, module)->index)->type == ET_EXEC)
		return is_sure || is_believed(placer, module, ret);
	/* valgrind's addresses are so low that they pass for link-time ones. */
	if (!is_of_valgrind && ret->inside)
		return (is_sure && (facts->is_program || !is_unnamed(placer->input, module))) ||
		       is_believed(placer, module, ret);
	if (facts->has_bias || (is_of_valgrind && facts->is_program)) {
		*ret = try_bias(placer, module,
				facts->has_bias ? facts->bias : VALGRIND_PROGRAM_BIAS, false);
		if (ret->inside && (is_sure ? ret->is_possible : is_believed(placer, module, ret)))
			return true;
	}
	return search_stack(placer, module, ret);
}

/* On x86-64, a handler returns to an aligned address in libc, which has no name there or a wrong
 * one. That tells a fault right after a call from the call. */
static size_t find_signal_return(const struct placer *placer, unsigned step)
{
	static const char *const guesses[] = { "__restore_rt", "__sigaction", "funlockfile",
					       "killpg" };
	for (size_t i = 0; i <= MAX_HANDLER_DEPTH && i + 1 < placer->depth; i++) {
		const struct entry *entry = &placer->stack[i];
		bool may_be = !entry->name;
		for (size_t j = 0; j < TS_ARRAY_SIZE(guesses); j++)
			may_be |= entry->name == ts_hash_stem(ts_text_of(guesses[j]));
		if (may_be && entry->is_in_process && !entry->is_placed && !entry->is_pc &&
		    entry->address && !((entry->address + step) % SIGNAL_RETURN_ALIGNMENT))
			return i + 1;
	}
	return 0;
}

/* Whether the next frame's call leads to the function before this one's address, and so shows that
 * to be the return address of a call that ends its function. */
static bool ends_function(struct placer *placer, size_t position, const struct fit *fit)
{
	const struct entry *entry = &placer->stack[position];
	uint64_t address = entry->address - (entry->is_in_process ? fit->bias : 0);
	uint64_t returned = return_address(placer, entry, address, fit->step);
	const struct ts_answer *found = look_up(placer, entry->module, returned);
	if (ts_function_in(found).start && found->symbol_start != returned)
		return false;
	struct callee callee = {
		.start = ts_function_in(look_up(placer, entry->module, returned - 1)).start
	};
	struct fit next = { .bias = fit->bias, .step = fit->step };
	if (position + 1 < placer->depth && entry[1].module == entry->module)
		weigh(placer, position + 1, &next, &callee);
	return next.weight >= WEIGHT_OF_CALL + WEIGHT_OF_CALLEE;
}

/* What holds for the whole stack is told by the module that fits best. */
static void describe_stack(struct placer *placer, uint32_t module, const struct fit *fit,
			   struct ts_log_placement *placement)
{
	const struct ts_binary *binary = binary_of(placer, module);
	size_t interrupted = fit->interrupted;
	size_t signal_return = ts_index_info(binary->index)->machine == EM_X86_64
				       ? find_signal_return(placer, fit->step)
				       : 0;
	const struct entry *next = &placer->stack[signal_return];
	if (signal_return && !interrupted && next->module == module && next->is_placed &&
	    next->rule != TS_RULE_ONLY_RETURNS) {
		interrupted = ends_function(placer, signal_return, fit) ? 0 : signal_return + 1;
		signal_return = interrupted ? signal_return : 0;
	}
	placement->step = fit->step;
	placement->has_no_calls = !fit->calls && ts_code_is_readable(&placer->code, binary);
	placement->interrupted = interrupted ? placer->stack[interrupted - 1].serial + 1 : 0;
	placement->signal_return = signal_return ? placer->stack[signal_return - 1].serial + 1 : 0;
}

static void mark_placed(struct placer *placer, uint32_t module, const struct fit *fit)
{
	struct module_facts *facts = &placer->modules[module];
	for (size_t i = 0; i < placer->depth; i++) {
		struct entry *entry = &placer->stack[i];
		if (entry->module != module)
			continue;
		entry->is_placed =
			!entry->is_in_process ||
			entry->address - fit->bias - facts->start <= facts->end - facts->start;
		if (entry->is_in_process && fit->bias) {
			facts->has_bias = true;
			facts->bias = fit->bias;
		}
	}
}

static void warn_of_bare_stack(const struct placer *placer)
{
	size_t count = 0;
	for (size_t i = 0; i < placer->depth; i++)
		count += placer->stack[i].is_doubtful;
	if (count >= MIN_BARE_STACK)
		ts_warn(&placer->job->reply->warnings,
			"some lines may be a stack of bare addresses, but fit no binary that was "
			"given; to name them, give the build that ran with -e FILE");
}

static bool is_first_of_module(const struct placer *placer, size_t position)
{
	for (size_t i = 0; i < position; i++)
		if (placer->stack[i].module == placer->stack[position].module)
			return false;
	return placer->stack[position].module != TS_NO_MODULE;
}

static void place_stack(struct placer *placer)
{
	struct ts_log_placement_vector *all = &placer->symbols->placements;
	size_t first = all->size;
	struct fit best = { 0 }, fit;
	uint32_t best_module = TS_NO_MODULE;
	for (size_t i = 0; placer->needs_placing && i < placer->depth && first < MAX_PLACEMENTS;
	     i++) {
		uint32_t module = placer->stack[i].module;
		if (!is_first_of_module(placer, i) || !place_module(placer, module, &fit))
			continue;
		mark_placed(placer, module, &fit);
		if (best_module == TS_NO_MODULE || fit.weight > best.weight) {
			best = fit;
			best_module = module;
		}
		struct ts_log_placement placement = {
			.first = placer->stack[0].serial,
			.last = placer->stack[placer->depth - 1].serial,
			.bias = fit.bias,
			.module = module
		};
		if (!ts_log_placement_vector_append(all, placement) && !placer->code.err)
			placer->code.err = &ts_enomem;
	}
	if (all->size > first)
		describe_stack(placer, best_module, &best, &all->data[first]);
	else
		warn_of_bare_stack(placer);
	placer->depth = 0;
	placer->needs_placing = false;
}

/* A frame that has a symbol beside its run-time address gives the module's bias away. */
static struct ts_error *locate(struct placer *placer, const struct ts_log_frame *frame,
			       struct entry *entry)
{
	enum ts_reason reason;
	struct ts_error *err = ts_log_frame_address(placer->symbols, placer->input, frame,
						    &entry->address, &reason);
	if (reason) {
		entry->module = TS_NO_MODULE;
	} else if (frame->runtime_address) {
		placer->modules[frame->module].has_bias = true;
		placer->modules[frame->module].bias = frame->runtime_address - entry->address;
	}
	return err;
}

static struct ts_error *add_frame(struct placer *placer, const struct ts_log_frame *frame)
{
	if (frame->begins_stack || placer->depth == MAX_DEPTH)
		place_stack(placer);
	/* The others need no code read, and are most of many logs. */
	if (ts_log_style_has(frame->style, TS_SHAPE_GUESSES | TS_SHAPE_PATCHED))
		return NULL;
	bool is_bound =
		frame->module != TS_NO_MODULE && ts_bound_index(placer->input, frame->module);
	struct entry *entry = &placer->stack[placer->depth++];
	*entry = (struct entry){
		.serial = frame->serial,
		.address = frame->address,
		.name = frame->symbol.size ? 0 : ts_hash_stem(frame->function),
		.module = is_bound ? frame->module : TS_NO_MODULE,
		.style = frame->style,
		.rule = frame->rule,
		.step = frame->step,
		.is_in_process = frame->origin == TS_FROM_PROCESS,
		.is_pc = frame->is_pc || (frame->style == TS_LOG_VALGRIND && frame->begins_stack),
		.is_doubtful = frame->is_doubtful && !frame->is_finished,
	};
	placer->needs_placing |= ts_log_frame_needs_placing(frame);
	struct ts_error *err =
		is_bound && !entry->is_in_process ? locate(placer, frame, entry) : NULL;
	for (const struct entry *other = placer->stack; other < entry; other++)
		entry->is_repeat |= other->address == entry->address;
	return err;
}

static struct ts_error *read_line(void *context, const struct ts_log_line *line)
{
	struct placer *placer = context;
	ts_vector_for_each (frame, &line->frames) {
		struct ts_error *err = frame->is_aside ? NULL : add_frame(placer, frame);
		if (err)
			return err;
	}
	return ts_steal(placer->code.err);
}

struct ts_error *ts_place_stacks(const struct ts_trace_job *job, const struct ts_job_trace *input,
				 struct ts_log_symbols *symbols)
{
	if (!ts_log_facts(input->trace)->needs_placing)
		return NULL;
	ts_cleanup(placer_deinit) struct placer placer = {
		.job = job,
		.input = input,
		.symbols = symbols,
		.code.store = job->request->service->store,
		.modules = calloc(input->trace->modules.size + 1, sizeof(*placer.modules)),
	};
	struct ts_error *err =
		placer.modules ? ts_log_read(input->trace, read_line, &placer) : &ts_enomem;
	if (err)
		return err;
	place_stack(&placer);
	if (placer.probes > MAX_PROBES || symbols->placements.size >= MAX_PLACEMENTS)
		ts_warn(&job->reply->warnings,
			"the log has too many stacks of run-time addresses to "
			"place them all; split it");
	return ts_steal(placer.code.err);
}

/* The first placement of the frame's stack, or NULL. */
static const struct ts_log_placement *find_stack(const struct ts_log_placement_vector *all,
						 uint64_t serial)
{
	size_t low = 0;
	for (size_t high = all->size; low < high;) {
		size_t middle = low + ((high - low) / 2);
		if (all->data[middle].last < serial)
			low = middle + 1;
		else
			high = middle;
	}
	return low < all->size && all->data[low].first <= serial ? &all->data[low] : NULL;
}

static void apply_step(struct ts_log_frame *frame, unsigned step)
{
	bool steps_pc = ts_log_style_has(frame->style, TS_SHAPE_STEPS_PC);
	frame->address += steps_pc && !frame->is_pc ? step : 0;
	frame->step = steps_pc ? 0 : step;
	frame->is_return_address &= !frame->step;
}

static struct ts_error *apply_bias(const struct ts_job_trace *input,
				   const struct ts_log_placement *own,
				   struct ts_placed_frame *placed)
{
	struct ts_log_frame *frame = &placed->frame;
	const struct ts_index *index = ts_bound_index(input, frame->module);
	placed->is_text = frame->is_doubtful && !own;
	if (!index || placed->is_text)
		return NULL;
	if (!own && ts_index_info(index)->type != ET_EXEC) {
		placed->reason = TS_REASON_UNKNOWN_BASE;
		return NULL;
	}
	uint64_t address = frame->address - (own ? own->bias : 0);
	enum ts_reason reason;
	struct ts_error *err = ts_index_probe(index, address - frame->is_return_address, &reason);
	if (!err && reason == TS_REASON_OUTSIDE_CODE && is_unnamed(input, frame->module)) {
		frame->module = TS_NO_MODULE;
		return NULL;
	}
	frame->address = address;
	frame->origin = TS_FROM_LINK;
	frame->runtime_address = 0;
	return err;
}

struct ts_error *ts_place_frame(const struct ts_job_trace *input,
				const struct ts_log_symbols *symbols,
				const struct ts_log_frame *frame, struct ts_placed_frame *ret)
{
	*ret = (struct ts_placed_frame){ .frame = *frame };
	if (!ts_log_frame_needs_placing(frame))
		return NULL;
	const struct ts_log_placement_vector *all = &symbols->placements;
	const struct ts_log_placement *stack = find_stack(all, frame->serial), *own = NULL;
	for (const struct ts_log_placement *at = stack;
	     at && at < all->data + all->size && at->first == stack->first; at++)
		own = at->module == frame->module ? at : own;
	bool is_unsure = frame->rule == TS_RULE_RETURNS_OR_STEPPED;
	if (is_unsure)
		apply_step(&ret->frame, stack ? stack->step : frame->step);
	if (stack) {
		ret->is_signal_return = stack->signal_return == frame->serial + 1;
		ret->is_interrupted = stack->interrupted == frame->serial + 1 ||
				      (is_unsure && stack->has_no_calls && own);
	}
	return frame->origin == TS_FROM_PROCESS && frame->module != TS_NO_MODULE
		       ? apply_bias(input, own, ret)
		       : NULL;
}
