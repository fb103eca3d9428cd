#include "daemon/job/xray/callers.h"

#include <inttypes.h>

#include "common/scan.h"
#include "daemon/job/verify/code.h"
#include "daemon/trace/timed.h"

enum {
	/* Of the functions outside the log through which one caller's calls are followed. */
	MAX_HELPERS = 64,
};

struct caller_search {
	const struct ts_job_trace *input;
	struct ts_timed_trace *log;
	struct ts_code code;
	struct ts_answer answer;
	struct ts_pair_set starts;	/* By module and address. */
	struct ts_u32_vector functions; /* Under the same numbers. */
	struct ts_pair_set catchers;	/* Functions that have a `catch` or call setjmp(). */
	struct ts_u64_vector pending;	/* Code to read for the present caller. */
};

static void search_deinit(struct caller_search *search)
{
	ts_code_deinit(&search->code);
	ts_answer_deinit(&search->answer);
	ts_pair_set_deinit(&search->starts);
	ts_u32_vector_deinit(&search->functions);
	ts_pair_set_deinit(&search->catchers);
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
		return ts_pair_set_add(&search->catchers, 0, caller) == TS_NOT_FOUND ? &ts_enomem
										     : NULL;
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

/* Where the catcher itself never returns, no exit shows what was unwound. A call does that only
 * the catcher can have made. A frame's mark is the depth of the nearest catcher, itself included.
 */
static struct ts_error *find_unwound_among_open(void *context, const struct ts_timed_call *call)
{
	const struct caller_search *search = context;
	struct ts_timed_callers *callers = &search->log->callers;
	struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	frame->mark = call->depth > 1 ? frame[-1].mark : 0;
	if (ts_pair_set_find(&search->catchers, 0, frame->function) != TS_NOT_FOUND)
		frame->mark = call->depth;
	uint32_t catcher = call->depth > 2 ? frame[-2].mark : 0;
	if (!catcher || !ts_call_set_has(&callers->open, frame[-1].ordinal) ||
	    calls_directly(search, &frame[-1], frame) ||
	    !calls_directly(search, &call->stack[catcher - 1], frame))
		return NULL;
	for (size_t i = call->depth - 1;
	     i > catcher && !ts_call_set_has(&callers->unwound, call->stack[i - 1].ordinal); i--)
		if (!ts_call_set_add(&callers->unwound, call->stack[i - 1].ordinal))
			return &ts_enomem;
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
	static const struct ts_timed_visitor visitor = { .enter = find_unwound_among_open };
	struct ts_error *err = read_code(&search);
	if (!err && search.catchers.size && log->callers.open.words.size)
		err = ts_timed_walk(input->trace, TS_UNCUT, &visitor, &search);
	if (err || !log->callers.unwound.words.size || (err = ts_timed_use_callers(input->trace)))
		return err;
	if (log->faults.unknown_callers)
		ts_warn(&job->reply->warnings,
			"calls shown under ??, since the log does not tell whether they came "
			"before "
			"or after an exception: %" PRIu64 "; `tracesymc record --kind xray` knows",
			log->faults.unknown_callers);
	return NULL;
}
