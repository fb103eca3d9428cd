/* Verifies a crash log by its stacks.
 *
 * Every frame of a stack follows a call, but for those that is_excused() lists. So any other frame
 * that follows none refutes a build, as does a symbol that is not where the log has it. */
#include <inttypes.h>

#include "daemon/job/log_placing.h"
#include "daemon/job/verify/conclusion.h"
#include "daemon/job/verify/frames.h"
#include "daemon/job/verify/verify.h"

enum {
	/* In bits: how unlikely each sign is in another build, and how many verify one. */
	WEIGHT_OF_CALL = 4,
	WEIGHT_OF_CALLEE = 8,
	WEIGHT_OF_SYMBOL = 8,
	WEIGHT_TO_VERIFY = 12,

	MIN_OUTSIDE_CODE = 4, /* Fewer frames may be what a lost unwinder found. */
	MAX_HANDLER_DEPTH = 8,
	MAX_LINKS = 1000,
	MAX_STACK_DEPTH = 256, /* A deeper one is taken in parts. */
	MAX_CACHED_FRAMES = 100000,
};

struct evidence {
	uint64_t weight, symbols;
	uint64_t calls, outside_code; /* Distinct frames. */
	bool gives_names, has_doubt;
	const char *fault; /* The first, of the frame at `fault_address`. */
	uint64_t fault_address;
};

struct distinct_frame {
	struct ts_frame_check check;
	bool is_weighed, is_callee_weighed;
};
TS_DEFINE_VECTOR(distinct_frame_vector, struct distinct_frame)

struct stacked_frame {
	uint32_t module;
	uint32_t distinct; /* TS_NOT_FOUND if it was not checked. */
	uint64_t logged_address;
	enum ts_log_style style; /* That of its family. */
	bool may_be_pc;
};

struct verifier {
	struct ts_frame_checker checker;
	struct evidence *evidence; /* By module. */
	struct ts_string_set keys; /* Numbered as `distinct` is. */
	struct distinct_frame_vector distinct;
	struct ts_pair_set links; /* Those that lacks_link() has found, by module. */
	struct stacked_frame stack[MAX_STACK_DEPTH];
	size_t depth;
};

static void forget_frames(struct verifier *verifier)
{
	ts_string_set_deinit(&verifier->keys);
	verifier->keys = (struct ts_string_set){ 0 };
	verifier->distinct.size = 0;
}

static void verifier_deinit(struct verifier *verifier)
{
	ts_frame_checker_deinit(&verifier->checker);
	ts_string_set_deinit(&verifier->keys);
	distinct_frame_vector_deinit(&verifier->distinct);
	ts_pair_set_deinit(&verifier->links);
}

static struct distinct_frame *checked(const struct verifier *verifier, size_t position)
{
	if (position >= verifier->depth || verifier->stack[position].distinct == TS_NOT_FOUND)
		return NULL;
	return &verifier->distinct.data[verifier->stack[position].distinct];
}

/* Whether the frame may be in the code to which signal handlers return: in the C library, in the
 * vdso, or in a stub that an emulator has put in no module. */
static bool may_return_from_signal(const struct verifier *verifier, size_t position)
{
	uint32_t module = verifier->stack[position].module;
	const struct distinct_frame *frame = checked(verifier, position);
	if (frame && frame->check.place == TS_PLACE_CALL)
		return false;
	if (module == TS_NO_MODULE || (frame && position && frame->check.place != TS_PLACE_NO_CALL))
		return true;
	const char *path = verifier->checker.input->trace->modules.data[module].name;
	return ts_may_hold_signal_return(path) ||
	       (frame && frame->check.place == TS_PLACE_SIGNAL_RETURN);
}

/* Sanitizers also call "[stack]" and "[heap]" modules. */
static bool is_in_file(const struct verifier *verifier, size_t position)
{
	uint32_t module = verifier->stack[position].module;
	return module != TS_NO_MODULE &&
	       *verifier->checker.input->trace->modules.data[module].name != '[';
}

static bool is_same_frame(const struct verifier *verifier, size_t a, size_t b)
{
	return b < verifier->depth && verifier->stack[a].distinct == verifier->stack[b].distinct;
}

/* Whether the right build may have no call before this frame. */
static bool is_excused(const struct verifier *verifier, size_t position)
{
	const struct stacked_frame *frame = &verifier->stack[position];
	/* It is the faulting instruction, or one that a signal interrupted. */
	if (!position || frame->may_be_pc || may_return_from_signal(verifier, position - 1))
		return true;
	/* Nothing but its outermost frame marks the end of a backtrace of glibc's. */
	const struct distinct_frame *before = checked(verifier, position - 1);
	if (frame->style == TS_LOG_GLIBC && before && before->check.may_be_outermost)
		return true;
	/* It is that return itself, in a C library without symbols. */
	if (!checked(verifier, position)->check.function.start &&
	    may_return_from_signal(verifier, position))
		return true;
	/* Many handlers put the faulting instruction in place of that return, so it stands twice.
	 */
	if (frame->style == TS_LOG_GLIBC && position <= MAX_HANDLER_DEPTH &&
	    (is_same_frame(verifier, position, position - 1) ||
	     is_same_frame(verifier, position, position + 1)))
		return true;
	/* A stack may end with an address that a coroutine library made up, or with whatever an
	 * unwinder found when it lost its way. */
	while (++position < verifier->depth)
		if (is_in_file(verifier, position))
			return false;
	return true;
}

/* glibc's frames have no numbers, so only the lack of libc's shows that someone has picked among
 * them. One of those left may be the frame that a signal interrupted. */
static bool may_have_gaps(const struct verifier *verifier)
{
	for (size_t i = 0; i < verifier->depth; i++)
		if (verifier->stack[i].module != verifier->stack[0].module)
			return false;
	return verifier->stack[0].style == TS_LOG_GLIBC;
}

static void note_fault(struct evidence *evidence, const char *fault, uint64_t address)
{
	if (evidence->fault || !fault)
		return;
	evidence->fault = fault;
	evidence->fault_address = address;
}

/* What the next frame calls, if it is in the same module. */
static struct ts_code_function target_of_next(const struct verifier *verifier, size_t position)
{
	const struct distinct_frame *caller = checked(verifier, position + 1);
	return caller && verifier->stack[position + 1].module == verifier->stack[position].module
		       ? caller->check.target
		       : (struct ts_code_function){ 0 };
}

/* Whether the next frame calls another function, which does not lead to this one: by a tail call,
 * or by a call whose frame an unwinder has skipped. That is only a doubt, since the way may be
 * longer, or through a pointer. */
static bool lacks_link(struct verifier *verifier, size_t position)
{
	struct ts_code_function target = target_of_next(verifier, position);
	struct ts_code_function function = checked(verifier, position)->check.function;
	if (!target.size || !function.size || target.name == function.name)
		return false;
	uint32_t module = verifier->stack[position].module;
	uint64_t key = ts_hash_bytes((uint64_t[]){ target.start, function.start }, 2 * sizeof(key));
	if (ts_pair_set_find(&verifier->links, module, key) != TS_NOT_FOUND)
		return false;
	struct ts_code *code = &verifier->checker.code;
	if (verifier->links.size == MAX_LINKS ||
	    !ts_code_leads_into(code, &verifier->checker.input->bindings[module].module.binary,
				target, function))
		return true;
	if (ts_pair_set_add(&verifier->links, module, key) == TS_NOT_FOUND)
		code->err = &ts_enomem;
	return false;
}

/* Each sign counts once, however often the log repeats the frame. */
static uint64_t new_weight(struct distinct_frame *frame, bool is_called)
{
	uint64_t weight = is_called && !frame->is_callee_weighed ? WEIGHT_OF_CALLEE : 0;
	if (!frame->is_weighed)
		weight += (frame->check.place == TS_PLACE_CALL ? WEIGHT_OF_CALL : 0) +
			  (frame->check.has_symbol ? WEIGHT_OF_SYMBOL : 0);
	frame->is_weighed = true;
	frame->is_callee_weighed |= is_called;
	return weight;
}

static void weigh_stack(struct verifier *verifier)
{
	bool has_excuse = verifier->depth && may_have_gaps(verifier);
	for (size_t i = 0; i < verifier->depth; i++) {
		struct distinct_frame *frame = checked(verifier, i);
		if (!frame)
			continue;
		const struct ts_frame_check *check = &frame->check;
		struct evidence *evidence = &verifier->evidence[verifier->stack[i].module];
		bool is_called = check->function.start &&
				 check->function.start == target_of_next(verifier, i).start;
		evidence->has_doubt = evidence->has_doubt || lacks_link(verifier, i);
		evidence->weight += new_weight(frame, is_called);
		if (check->place == TS_PLACE_CALL || check->place == TS_PLACE_SIGNAL_RETURN)
			continue;
		evidence->has_doubt |= check->gets_name && !is_called && !check->has_symbol;
		evidence->has_doubt |= check->is_outside_code && !is_excused(verifier, i);
		if (check->place != TS_PLACE_NO_CALL)
			continue;
		if (!is_excused(verifier, i) && !has_excuse)
			note_fault(evidence, "follows no call", verifier->stack[i].logged_address);
		evidence->has_doubt |= !is_excused(verifier, i);
		has_excuse = false;
	}
	verifier->depth = 0;
	if (verifier->distinct.size > MAX_CACHED_FRAMES)
		forget_frames(verifier);
}

/* A tombstone with build-ids still has to show how its addresses are meant. */
static bool needs_check(const struct ts_job_trace *input, const struct ts_log_frame *frame)
{
	return frame->module != TS_NO_MODULE && ts_bound_index(input, frame->module) &&
	       (!input->trace->modules.data[frame->module].build_id ||
		frame->style == TS_LOG_ANDROID);
}

static uint64_t logged_address(const struct ts_log_frame *frame)
{
	return frame->origin != TS_FROM_LINK && frame->runtime_address ? frame->runtime_address
								       : frame->address;
}

static struct ts_error *check_once(struct verifier *verifier, const struct ts_log_frame *frame,
				   uint32_t *ret)
{
	const struct ts_job_trace *input = verifier->checker.input;
	/* Of the run-time address, only what the checks use: processes load a module anywhere. */
	const uint64_t fields[] = { frame->module,
				    frame->style,
				    frame->address,
				    frame->origin,
				    frame->size,
				    frame->step,
				    frame->function_offset,
				    ts_hash_bytes(frame->function.data, frame->function.size),
				    frame->is_return_address,
				    frame->runtime_address % TS_SMALLEST_PAGE,
				    frame->runtime_address == frame->address };
	*ret = ts_string_set_add(&verifier->keys,
				 (struct ts_text){ (const char *)fields, sizeof(fields) });
	if (*ret == TS_NOT_FOUND)
		return &ts_enomem;
	if (*ret < verifier->distinct.size)
		return NULL;
	struct distinct_frame distinct = { 0 };
	bool reads_code = !input->trace->modules.data[frame->module].build_id &&
			  !verifier->evidence[frame->module].fault;
	struct ts_error *err =
		ts_check_frame(&verifier->checker, frame, reads_code, &distinct.check);
	if (err)
		return err;
	struct evidence *evidence = &verifier->evidence[frame->module];
	evidence->gives_names |= distinct.check.gets_name;
	evidence->outside_code += distinct.check.is_outside_code;
	evidence->symbols += distinct.check.has_symbol && frame->style == TS_LOG_ANDROID;
	evidence->calls += distinct.check.place == TS_PLACE_CALL;
	note_fault(evidence, distinct.check.fault, logged_address(frame));
	return distinct_frame_vector_append(&verifier->distinct, distinct) ? NULL : &ts_enomem;
}

static struct ts_error *add_frame(struct verifier *verifier, const struct ts_log_frame *logged)
{
	const struct ts_job_trace *input = verifier->checker.input;
	struct ts_placed_frame placed;
	const struct ts_log_frame *frame = &placed.frame;
	struct ts_error *err = ts_place_frame(input, verifier->checker.symbols, logged, &placed);
	if (err)
		return err;
	/* A pc alone is a doubt, which its whole stack may lift. */
	if (frame->repeats_stack)
		verifier->depth = 0;
	if (frame->is_aside || frame->begins_stack || frame->follows_gap ||
	    verifier->depth == MAX_STACK_DEPTH)
		weigh_stack(verifier);
	bool has_place = !placed.is_text && !placed.reason;
	struct stacked_frame stacked = {
		.module = has_place ? frame->module : TS_NO_MODULE,
		.distinct = TS_NOT_FOUND,
		.logged_address = logged_address(frame),
		.style = ts_log_family(frame->style),
		.may_be_pc = frame->is_pc ||
			     (!frame->is_return_address && frame->style == TS_LOG_MARKUP),
	};
	if (has_place && needs_check(input, frame))
		err = check_once(verifier, frame, &stacked.distinct);
	if (!err && !frame->is_aside)
		verifier->stack[verifier->depth++] = stacked;
	return err;
}

static struct ts_error *read_line(void *context, const struct ts_log_line *line)
{
	struct verifier *verifier = context;
	ts_vector_for_each (frame, &line->frames) {
		struct ts_error *err = add_frame(verifier, frame);
		if (err)
			return err;
	}
	return NULL;
}

static struct ts_error *gather(const struct ts_trace_job *job, const struct ts_job_trace *input,
			       struct ts_log_symbols *symbols, struct evidence *evidence)
{
	ts_cleanup(verifier_deinit) struct verifier verifier = {
		.checker = { .input = input,
			     .symbols = symbols,
			     .code.store = job->request->service->store },
		.evidence = evidence,
	};
	struct ts_error *err = ts_log_read(input->trace, read_line, &verifier);
	if (err)
		return err;
	weigh_stack(&verifier);
	return ts_steal(verifier.checker.code.err);
}

/* Before Android 11, a tombstone could give file offsets, which lld makes differ from addresses. If
 * its symbols show that, they are read so. */
static struct ts_error *try_file_offsets(const struct ts_trace_job *job,
					 const struct ts_job_trace *input,
					 struct ts_log_symbols *symbols, struct evidence *evidence)
{
	size_t count = input->trace->modules.size;
	bool has_fault = false;
	for (size_t i = 0; i < count; i++)
		has_fault |= input->bindings[i].has_file_offsets = evidence[i].fault;
	if (!has_fault)
		return NULL;
	ts_cleanup_free struct evidence *second = calloc(count + 1, sizeof(*second));
	struct ts_error *err = second ? gather(job, input, symbols, second) : &ts_enomem;
	for (size_t i = 0; i < count && !err; i++) {
		bool *has_file_offsets = &input->bindings[i].has_file_offsets;
		*has_file_offsets &= !second[i].fault && second[i].symbols;
		if (*has_file_offsets)
			evidence[i] = second[i];
	}
	return err;
}

static uint64_t key_of(const struct ts_job_trace *input, uint32_t module)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, input->trace->modules.data[module].name);
	ts_hasher_field(&hasher, input->bindings[module].module.binary.plan->program->digest.text);
	struct ts_digest digest = ts_hasher_finish(&hasher);
	return strtoull(digest.text + strlen(digest.text) - (2 * sizeof(uint64_t)), NULL, 16);
}

/* A later piece of a pipe may have too few frames to show a mismatch again. It may also come from a
 * new run of the right build, so frames that verify the binary end the mismatch. */
static void carry_mismatch(struct ts_log_mismatches *mismatches, uint64_t key,
			   struct ts_conclusion *conclusion)
{
	uint64_t *keys = mismatches->keys;
	size_t at = 0;
	while (at + 1 < TS_ARRAY_SIZE(mismatches->keys) && keys[at] != key)
		at++;
	if (conclusion->mismatch) {
		memmove(keys + 1, keys, at * sizeof(*keys));
		keys[0] = key;
	} else if (keys[at] == key && conclusion->is_verified) {
		keys[at] = 0;
	} else if (keys[at] == key) {
		conclusion->mismatch = ts_mismatch("earlier frames of the log contradict it");
	}
}

static struct ts_error *conclude(const struct ts_trace_job *job, const struct ts_job_trace *input,
				 uint32_t module, const struct evidence *evidence,
				 struct ts_log_mismatches *mismatches)
{
	struct ts_conclusion conclusion = {
		.is_verified = evidence->weight >= WEIGHT_TO_VERIFY && !evidence->has_doubt,
		.gives_names = evidence->gives_names,
	};
	if (evidence->fault)
		conclusion.mismatch = ts_mismatch("the frame at %#" PRIx64 " %s",
						  evidence->fault_address, evidence->fault);
	else if (evidence->outside_code >= MIN_OUTSIDE_CODE && !evidence->calls &&
		 !evidence->symbols)
		conclusion.mismatch = ts_mismatch("%" PRIu64 " frames are outside its code",
						  evidence->outside_code);
	carry_mismatch(mismatches, key_of(input, module), &conclusion);
	return ts_conclude_or_warn(job, input, module, conclusion);
}

static bool lacks_proof(const struct ts_job_trace *input, uint32_t module)
{
	return !input->trace->modules.data[module].build_id && ts_bound_index(input, module);
}

struct ts_error *ts_verify_log(const struct ts_trace_job *job, const struct ts_job_trace *input,
			       struct ts_log_symbols *symbols, struct ts_log_mismatches *mismatches)
{
	size_t count = input->trace->modules.size;
	bool is_tombstone = ts_log_facts(input->trace)->has_android_frames;
	bool is_needed = is_tombstone;
	for (uint32_t i = 0; i < count; i++)
		is_needed |= lacks_proof(input, i);
	if (!is_needed)
		return NULL;
	ts_cleanup_free struct evidence *evidence = calloc(count + 1, sizeof(*evidence));
	if (!evidence)
		return &ts_enomem;
	struct ts_error *err = gather(job, input, symbols, evidence);
	if (!err && is_tombstone)
		err = try_file_offsets(job, input, symbols, evidence);
	for (uint32_t i = 0; i < count && !err; i++)
		if (lacks_proof(input, i))
			err = conclude(job, input, i, &evidence[i], mismatches);
	return err;
}
