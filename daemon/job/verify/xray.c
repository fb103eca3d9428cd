/* Verifies an XRay log, which holds only the numbers of functions in each module's map.
 *
 * The map must have those numbers, with sleds for their kinds of record. And a function that is
 * added or removed renumbers all after it, which shows in who calls whom. */
#include <inttypes.h>

#include "daemon/job/verify/code.h"
#include "daemon/job/verify/conclusion.h"
#include "daemon/job/verify/verify.h"
#include "daemon/job/xray/xray_ids.h"
#include "daemon/trace/timed.h"

/* As in the section xray_instr_map. */
enum {
	SLED_ENTER = 1 << 0,
	SLED_EXIT = 1 << 1,
	SLED_TAIL_EXIT = 1 << 2,
	SLED_ENTER_WITH_ARGUMENT = 1 << 3,
};

enum {
	FEW_IDS = 3,
	/* Fewer pairs of caller and callee than this could agree with the code by chance. */
	MIN_PAIRS = 4,

	/* These bound the work. */
	MAX_CALLS = 100000,
	MAX_PAIRS = 256,
	MAX_SHIFT = 8,
};

struct pair {
	int32_t caller, callee;
};

struct xray_verifier {
	const struct ts_timed_trace *log;
	const struct ts_module *module;
	uint32_t number; /* Of that module. */
	struct ts_answer answer;
	struct ts_code code; /* Its error is the verifier's. */

	struct pair pairs[MAX_PAIRS];
	struct ts_pair_set distinct_pairs;
	size_t call_count;
	struct ts_pair_set targets; /* By a caller's id. 0 marks that its code has been read. */
};

static void verifier_deinit(struct xray_verifier *verifier)
{
	ts_answer_deinit(&verifier->answer);
	ts_code_deinit(&verifier->code);
	ts_pair_set_deinit(&verifier->distinct_pairs);
	ts_pair_set_deinit(&verifier->targets);
}

/* A runtime may log the richer kinds of sled as plain entries and exits, but never the reverse. */
static struct ts_error *check_kinds(const struct ts_timed_function *function, unsigned sled_kinds)
{
	static const struct {
		unsigned sleds;
		const char *act;
	} needs[] = {
		[TS_RECORD_ENTER] = { SLED_ENTER | SLED_ENTER_WITH_ARGUMENT, "is entered" },
		[TS_RECORD_EXIT] = { SLED_EXIT | SLED_TAIL_EXIT, "returns" },
		[TS_RECORD_TAIL_EXIT] = { SLED_TAIL_EXIT, "makes a tail call" },
		[TS_RECORD_ENTER_WITH_ARGUMENT] = { SLED_ENTER_WITH_ARGUMENT, "logs an argument" },
	};
	for (size_t kind = 0; kind < TS_ARRAY_SIZE(needs); kind++)
		if ((function->kinds & (1U << kind)) && !(sled_kinds & needs[kind].sleds))
			return ts_mismatch("function %" PRId32 " %s, but has no sled for that",
					   function->id, needs[kind].act);
	return NULL;
}

static struct ts_error *look_up(struct xray_verifier *verifier, uint64_t address)
{
	return ts_index_lookup(verifier->module->binary.index, address,
			       TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED, &verifier->answer);
}

/* A map in YAML may be of another build than the binary beside it. */
static struct ts_error *check_start(struct xray_verifier *verifier,
				    const struct ts_xray_map_entry *entry)
{
	const struct ts_answer *answer = &verifier->answer;
	if (!verifier->module->addressing.map || !verifier->module->binary.index)
		return NULL;
	struct ts_error *err = look_up(verifier, entry->function);
	if (!err && (answer->reason == TS_REASON_OUTSIDE_CODE ||
		     (answer->symbol.linkage.size && answer->symbol_start != entry->function)))
		err = ts_mismatch("the map's function %" PRId32
				  " starts where none of the binary's does",
				  entry->id);
	return err;
}

static struct ts_error *check_has_map(const struct ts_binary *binary)
{
	const struct ts_index_info *info = ts_index_info(binary->index);
	if (info->sled_count)
		return NULL;
	return ts_error_format(TS_ERROR_MISMATCH,
			       info->has_program
				       ? "%s has no XRay map; give the program that was traced, "
					 "which was built with -fxray-instrument"
				       : "%s is a debug file, which lacks the XRay map; give the "
					 "program too, or its map in YAML",
			       ts_plan_label(binary->plan));
}

/* Its id in the map of the verifier's module, or 0 if it is another module's. */
static int32_t own_id(const struct xray_verifier *verifier,
		      const struct ts_timed_function *function)
{
	return function->module == verifier->number ? (int32_t)function->location : 0;
}

static struct ts_error *check_map(struct xray_verifier *verifier, struct ts_warnings *warnings)
{
	size_t count = 0, lacking = 0;
	int32_t first_lacking = 0;
	ts_vector_for_each (function, &verifier->log->functions) {
		if (function->module != verifier->number)
			continue;
		count++;
		struct ts_xray_map_entry entry;
		struct ts_error *err =
			ts_xray_find_entry(verifier->module, own_id(verifier, function), &entry);
		if (err || (entry.sled_kinds && ((err = check_start(verifier, &entry)) ||
						 (err = check_kinds(function, entry.sled_kinds)))))
			return err;
		if (!entry.sled_kinds && !lacking++)
			first_lacking = function->id;
	}
	/* Libraries are easily given in the wrong order, so none of theirs may be lacking. */
	if (lacking > (verifier->number ? 0 : count / (lacking > FEW_IDS ? 4 : 2)))
		return ts_mismatch("its map lacks %zu of the log's %zu functions", lacking, count);
	if (lacking)
		ts_warn(warnings,
			"the map lacks %zu of the log's %zu functions, such as #%" PRId32
			"; unless the log is damaged, this is another build and the names are "
			"wrong",
			lacking, count, first_lacking);
	return NULL;
}

static struct ts_error *add_pair(void *context, const struct ts_timed_call *call)
{
	struct xray_verifier *verifier = context;
	const struct ts_timed_function *functions = verifier->log->functions.data;
	if (verifier->call_count++ == MAX_CALLS || verifier->distinct_pairs.size == MAX_PAIRS)
		return ts_error_format(TS_ERROR_TOO_LARGE, "enough calls were read");
	if (call->depth < 2)
		return NULL;
	struct pair pair = { own_id(verifier, &functions[call->stack[call->depth - 2].function]),
			     own_id(verifier, &functions[call->stack[call->depth - 1].function]) };
	if (pair.caller <= 0 || pair.callee <= 0)
		return NULL;
	uint32_t number = ts_pair_set_add(&verifier->distinct_pairs, pair.caller, pair.callee);
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	verifier->pairs[number] = pair;
	return NULL;
}

/* 0 if the map lacks it. */
static uint64_t address_of(struct xray_verifier *verifier, int32_t id)
{
	struct ts_xray_map_entry entry = { 0 };
	if (!verifier->code.err)
		verifier->code.err = ts_xray_find_entry(verifier->module, id, &entry);
	return entry.sled_kinds ? entry.function : 0;
}

static bool calls_directly(struct xray_verifier *verifier, int32_t caller, int32_t callee)
{
	struct ts_code *code = &verifier->code;
	if (ts_pair_set_find(&verifier->targets, caller, 0) == TS_NOT_FOUND) {
		uint64_t start = address_of(verifier, caller);
		if (start && !code->err && !(code->err = look_up(verifier, start)))
			ts_code_list_calls(code, &verifier->module->binary, start,
					   verifier->answer.symbol_size, &verifier->targets,
					   caller);
		if (!code->err && ts_pair_set_add(&verifier->targets, caller, 0) == TS_NOT_FOUND)
			code->err = &ts_enomem;
	}
	uint64_t target = address_of(verifier, callee);
	return target && ts_pair_set_find(&verifier->targets, caller, target) != TS_NOT_FOUND;
}

/* Whether the code has each pair's call: as it is, with its higher id shifted, and with both. */
struct agreement {
	bool unshifted, higher, both;
};

static struct agreement agreement_of(struct xray_verifier *verifier, struct pair pair,
				     int32_t shift)
{
	return (struct agreement){
		calls_directly(verifier, pair.caller, pair.callee),
		calls_directly(verifier, pair.caller + (pair.caller > pair.callee ? shift : 0),
			       pair.callee + (pair.callee > pair.caller ? shift : 0)),
		calls_directly(verifier, pair.caller + shift, pair.callee + shift),
	};
}

/* What shifting the ids from `first` on does to the pairs that it touches. */
struct effect {
	size_t gained, lost, unexplained;
};

/* A shift down means that the functions right before `first` are gone. */
static bool is_removed(int32_t id, int32_t first, int32_t shift)
{
	return id < first && id >= first + shift;
}

static struct effect effect_of(const struct xray_verifier *verifier,
			       const struct agreement *agreements, int32_t first, int32_t shift)
{
	struct effect effect = { 0 };
	for (size_t i = 0; i < verifier->distinct_pairs.size; i++) {
		struct pair pair = verifier->pairs[i];
		bool agrees;
		if (is_removed(pair.caller, first, shift) || is_removed(pair.callee, first, shift))
			agrees = false;
		else if (pair.caller >= first && pair.callee >= first)
			agrees = agreements[i].both;
		else if (pair.caller >= first || pair.callee >= first)
			agrees = agreements[i].higher;
		else
			continue;
		effect.gained += agrees && !agreements[i].unshifted;
		effect.lost += !agrees && agreements[i].unshifted;
		effect.unexplained += !agrees && !agreements[i].unshifted;
	}
	return effect;
}

/* Many pairs are no direct calls even in the right build: the call goes through a pointer, or
 * through a function without sleds. So only a shift that explains them speaks against it. */
static void try_shift(struct xray_verifier *verifier, int32_t shift,
		      struct ts_conclusion *conclusion)
{
	struct agreement agreements[MAX_PAIRS];
	size_t count = verifier->distinct_pairs.size, most_gained = 0;
	for (size_t i = 0; i < count; i++) {
		struct agreement one = agreements[i] =
			agreement_of(verifier, verifier->pairs[i], shift);
		most_gained += !one.unshifted && (one.higher || one.both);
	}
	/* The search is quadratic, and mostly has nothing left to decide. */
	if (!conclusion->is_verified && most_gained < MIN_PAIRS)
		return;
	for (size_t i = 0; i < 2 * count && !conclusion->mismatch; i++) {
		int32_t first =
			i % 2 ? verifier->pairs[i / 2].caller : verifier->pairs[i / 2].callee;
		struct effect effect = effect_of(verifier, agreements, first, shift);
		conclusion->is_verified &= effect.lost > effect.gained;
		if (effect.gained >= MIN_PAIRS + (4 * effect.lost) &&
		    2 * effect.gained >= effect.unexplained)
			conclusion->mismatch = ts_mismatch(
				"the log's calls are those of functions %" PRId32 " %s in its map",
				abs(shift), shift > 0 ? "later" : "earlier");
	}
}

static bool is_in_direct_call(struct xray_verifier *verifier, int32_t id)
{
	for (size_t i = 0; i < verifier->distinct_pairs.size; i++) {
		struct pair pair = verifier->pairs[i];
		if ((pair.caller == id || pair.callee == id) &&
		    calls_directly(verifier, pair.caller, pair.callee))
			return true;
	}
	return false;
}

static struct ts_error *check_calls(struct xray_verifier *verifier, const struct ts_trace *trace,
				    struct ts_conclusion *conclusion)
{
	static const struct ts_timed_visitor visitor = { .enter = add_pair };
	const struct ts_binary *binary = &verifier->module->binary;
	if (!binary->index)
		return NULL;
	struct ts_error *err = ts_error_unless(ts_timed_walk(trace, TS_UNCUT, &visitor, verifier),
					       TS_ERROR_TOO_LARGE);
	if (err)
		return err;
	if (verifier->distinct_pairs.size >= MIN_PAIRS &&
	    ts_code_is_readable(&verifier->code, binary)) {
		conclusion->is_verified = true;
		ts_vector_for_each (function, &verifier->log->functions)
			conclusion->is_verified =
				conclusion->is_verified &&
				(function->module != verifier->number ||
				 is_in_direct_call(verifier, own_id(verifier, function)));
		for (int32_t shift = 1; shift <= MAX_SHIFT; shift++) {
			try_shift(verifier, shift, conclusion);
			try_shift(verifier, -shift, conclusion);
		}
	}
	if (verifier->code.err)
		ts_error_destroy(ts_steal(conclusion->mismatch));
	return ts_steal(verifier->code.err);
}

static struct ts_error *verify_module(const struct ts_trace_job *job,
				      const struct ts_job_trace *input, uint32_t number)
{
	const struct ts_module *module = &input->bindings[number].module;
	if (!module->addressing.map && !module->binary.index)
		return NULL;
	ts_cleanup(verifier_deinit) struct xray_verifier verifier = {
		.log = input->trace->timed,
		.module = module,
		.number = number,
		.code.store = job->request->service->store,
	};
	struct ts_conclusion conclusion = { 0 };
	ts_vector_for_each (function, &verifier.log->functions)
		conclusion.gives_names |= function->module == number;
	/* A program may leave all its sleds to its libraries. */
	if (!conclusion.gives_names && input->trace->modules.size > 1)
		return NULL;
	struct ts_error *err = module->addressing.map ? NULL : check_has_map(&module->binary);
	if (err || (err = check_map(&verifier, &job->reply->warnings)) ||
	    (err = check_calls(&verifier, input->trace, &conclusion)))
		return number ? ts_error_prefix(err, "%s", input->trace->modules.data[number].name)
			      : err;
	return ts_conclude(job, input, number, conclusion);
}

struct ts_error *ts_verify_xray(const struct ts_trace_job *job, const struct ts_job_trace *input)
{
	struct ts_error *err = NULL;
	for (uint32_t i = 0; i < input->trace->modules.size && !err; i++)
		err = verify_module(job, input, i);
	return err;
}
