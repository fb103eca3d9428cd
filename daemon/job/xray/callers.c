#include "daemon/job/xray/callers.h"

#include <inttypes.h>

#include "common/scan.h"
#include "daemon/job/verify/code.h"
#include "daemon/trace/timed.h"

enum {
	/* Of the functions outside the log through which one caller's calls are followed. */
	MAX_HELPERS = 64,
	MAX_SEARCHED_FRAMES = 64,
};

enum trait {
	CATCHES = 1 << 0, /* Or calls setjmp(). */
	THROWS = 1 << 1,
	PILES_UP = 1 << 2,
};

struct caller_search {
	const struct ts_job_trace *input;
	struct ts_timed_trace *log;
	struct ts_code code;
	struct ts_answer answer;
	struct ts_pair_set starts;	/* By module and address. */
	struct ts_u32_vector functions; /* Under the same numbers. */
	unsigned char *traits;		/* By function. */
	unsigned all_traits;
	struct ts_u64_vector pending; /* Code to read for the present caller. */
};

static void search_deinit(struct caller_search *search)
{
	ts_code_deinit(&search->code);
	ts_answer_deinit(&search->answer);
	ts_pair_set_deinit(&search->starts);
	ts_u32_vector_deinit(&search->functions);
	free(search->traits);
	ts_u64_vector_deinit(&search->pending);
}

/* 0 if it is not known. */
static struct ts_error *start_of(const struct caller_search *search,
				 const struct ts_timed_function *function, uint64_t *ret)
{
	const struct ts_module *module = &search->input->bindings[function->module].module;
	struct ts_link_address address;
	struct ts_error *err = ts_module_locate(module, function->location, false, &address);
	*ret = err || address.reason || !module->binary.index ? 0 : address.value;
	return err;
}

static struct ts_error *list_starts(struct caller_search *search)
{
	for (uint32_t i = 0; i < search->log->functions.size; i++) {
		const struct ts_timed_function *function = &search->log->functions.data[i];
		uint64_t start;
		struct ts_error *err = start_of(search, function, &start);
		if (err)
			return err;
		if (start && !ts_u32_vector_ensure(
				     &search->functions,
				     ts_pair_set_add(&search->starts, function->module, start), i))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *look_up(struct caller_search *search, const struct ts_binary *binary,
				uint64_t address)
{
	return ts_index_lookup(binary->index, address, TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED,
			       &search->answer);
}

static void add_trait(struct caller_search *search, uint32_t function, enum trait trait)
{
	search->traits[function] |= trait;
	search->all_traits |= trait;
}

static struct ts_error *note_target(struct caller_search *search, uint32_t caller,
				    const struct ts_binary *binary, uint64_t target)
{
	uint32_t start = ts_pair_set_find(&search->starts,
					  search->log->functions.data[caller].module, target);
	if (start != TS_NOT_FOUND)
		return ts_pair_set_add(&search->log->callers.direct_calls, caller,
				       search->functions.data[start]) == TS_NOT_FOUND
			       ? &ts_enomem
			       : NULL;
	struct ts_error *err = look_up(search, binary, target);
	struct ts_text name = search->answer.symbol.linkage;
	if (err || !name.size || search->answer.symbol_start != target)
		return err;
	if (ts_text_starts_with(name, TS_TEXT("__cxa_begin_catch")) ||
	    ts_text_find(name, TS_TEXT("setjmp")))
		add_trait(search, caller, CATCHES);
	if (ts_text_find(name, TS_TEXT("throw")) || ts_text_find(name, TS_TEXT("longjmp")))
		add_trait(search, caller, THROWS);
	ts_vector_for_each (helper, &search->pending)
		if (*helper == target)
			return NULL;
	return search->pending.size > MAX_HELPERS || ts_u64_vector_append(&search->pending, target)
		       ? NULL
		       : &ts_enomem;
}

/* Small functions have no sleds, so their calls count as their caller's. */
static struct ts_error *read_calls_of(struct caller_search *search, uint32_t caller)
{
	const struct ts_timed_function *function = &search->log->functions.data[caller];
	const struct ts_binary *binary = &search->input->bindings[function->module].module.binary;
	uint64_t start;
	struct ts_error *err = start_of(search, function, &start);
	if (err || !start || !ts_code_is_readable(&search->code, binary))
		return err;
	search->pending.size = 0;
	if (!ts_u64_vector_append(&search->pending, start))
		return &ts_enomem;
	for (size_t i = 0; i < search->pending.size; i++) {
		ts_cleanup(ts_pair_set_deinit) struct ts_pair_set targets = { 0 };
		if ((err = look_up(search, binary, search->pending.data[i])))
			return err;
		ts_code_list_calls(&search->code, binary, search->pending.data[i],
				   search->answer.symbol_size, &targets, 0);
		/* In order of appearance, since the limit on helpers makes the order matter. */
		ts_cleanup_free uint64_t *listed = calloc(targets.size + 1, sizeof(*listed));
		if (!listed)
			return &ts_enomem;
		for (size_t slot = 0; targets.size && slot <= targets.mask; slot++)
			if (targets.slots[slot].number_plus_one)
				listed[targets.slots[slot].number_plus_one - 1] =
					targets.slots[slot].key;
		for (size_t target = 0; target < targets.size; target++)
			if ((err = note_target(search, caller, binary, listed[target])))
				return err;
	}
	return NULL;
}

static bool calls_directly(const struct caller_search *search, const struct ts_timed_frame *caller,
			   const struct ts_timed_frame *callee)
{
	return ts_pair_set_find(&search->log->callers.direct_calls, caller->function,
				callee->function) != TS_NOT_FOUND;
}

/* Whether the call comes from one that never ends, and whose code does not make it. */
static bool is_out_of_place(const struct caller_search *search, const struct ts_timed_call *call)
{
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	return call->depth > 1 && ts_call_set_has(&search->log->callers.open, frame[-1].ordinal) &&
	       !calls_directly(search, &frame[-1], frame);
}

/* A loop that began before the log shows its exceptions only in that the same calls stay open again
 * and again, each time on top of one that throws. */
static struct ts_error *find_piles(void *context, const struct ts_timed_call *call)
{
	struct caller_search *search = context;
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	if (!is_out_of_place(search, call) || !(search->traits[frame[-1].function] & THROWS) ||
	    !ts_call_set_has(&search->log->callers.open, frame->ordinal))
		return NULL;
	for (size_t back = 1; back < call->depth && back <= MAX_SEARCHED_FRAMES; back++) {
		if ((frame - back)->function != frame->function)
			continue;
		for (; back; back--)
			add_trait(search, (frame - back)->function, PILES_UP);
		break;
	}
	return NULL;
}

/* Where the catcher itself never returns, no exit shows what was unwound. A call does that only
 * the catcher can have made. A frame's mark is the depth of the nearest catcher, itself included.
 */
static struct ts_error *find_unwound_among_open(void *context, const struct ts_timed_call *call)
{
	const struct caller_search *search = context;
	struct ts_call_set *unwound = &search->log->callers.unwound;
	struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	frame->mark = call->depth > 1 ? frame[-1].mark : 0;
	if (search->traits[frame->function] & CATCHES)
		frame->mark = call->depth;
	if (!is_out_of_place(search, call))
		return NULL;
	size_t catcher = call->depth > 2 ? frame[-2].mark : 0;
	bool is_catchers = catcher && calls_directly(search, &call->stack[catcher - 1], frame);
	for (size_t depth = call->depth - 1; depth; depth--) {
		const struct ts_timed_frame *below = &call->stack[depth - 1];
		if (ts_call_set_has(unwound, below->ordinal) ||
		    !(is_catchers ? depth > catcher : search->traits[below->function] & PILES_UP))
			break;
		if (!ts_call_set_add(unwound, below->ordinal))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *read_code(struct caller_search *search)
{
	struct ts_error *err = list_starts(search);
	for (uint32_t i = 0; i < search->log->functions.size && !err && !(err = ts_cancel_check());
	     i++)
		if (search->log->functions.data[i].may_be_unwound_or_catch)
			err = read_calls_of(search, i);
	return err ? err : ts_steal(search->code.err);
}

struct ts_error *ts_find_callers(const struct ts_trace_job *job, const struct ts_job_trace *input)
{
	struct ts_timed_trace *log = input->trace->timed;
	if (!log || !log->may_lack_exits || log->callers.is_in_use ||
	    !(log->callers.unwound.words.size || log->callers.open.words.size))
		return NULL;
	ts_cleanup(search_deinit) struct caller_search search = {
		.input = input, .log = log, .code.store = job->request->service->store
	};
	static const struct ts_timed_visitor piles = { .enter = find_piles },
					     unwound = { .enter = find_unwound_among_open };
	search.traits = calloc(log->functions.size, sizeof(*search.traits));
	struct ts_error *err = search.traits ? read_code(&search) : &ts_enomem;
	bool has_open = log->callers.open.words.size;
	if (!err && has_open && (search.all_traits & THROWS))
		err = ts_timed_walk(input->trace, TS_UNCUT, &piles, &search);
	if (!err && has_open && (search.all_traits & (CATCHES | PILES_UP)))
		err = ts_timed_walk(input->trace, TS_UNCUT, &unwound, &search);
	if (err || !log->callers.unwound.words.size || (err = ts_timed_use_callers(input->trace)))
		return err;
	if (log->faults.unknown_callers)
		ts_warn(&job->reply->warnings,
			"calls shown under ??, since an exception hides their caller: %" PRIu64
			"; `tracesymc record --kind xray` sees exceptions",
			log->faults.unknown_callers);
	return NULL;
}
