#include "daemon/job/verify/frames.h"

#include <ctype.h>
#include <elf.h>

#include "common/scan.h"

enum {
	FUNCTION_ALIGNMENT = 16,
	/* Android's unwinders disagree on whether an offset includes their step back. */
	MAX_STEP_BACK = 5,
};

void ts_frame_checker_deinit(struct ts_frame_checker *checker)
{
	ts_code_deinit(&checker->code);
	ts_answer_deinit(&checker->answer);
}

static const struct ts_binary *binary_of(const struct ts_frame_checker *checker,
					 const struct ts_log_frame *frame)
{
	return &checker->input->bindings[frame->module].module.binary;
}

static struct ts_error *look_up(struct ts_frame_checker *checker, const struct ts_log_frame *frame,
				uint64_t address)
{
	return ts_index_lookup(binary_of(checker, frame)->index, address,
			       TS_LOOKUP_SYMBOL | TS_LOOKUP_ALIASES, &checker->answer);
}

static bool has_function(const struct ts_answer *answer)
{
	return !answer->reason && answer->symbol.linkage.size;
}

/* The scopes and the name, which all demanglers spell alike: no parameters, suffix or version. */
static struct ts_text stem_of(struct ts_text name)
{
	size_t size = 0;
	while (size < name.size && (isalnum((unsigned char)name.data[size]) ||
				    name.data[size] == '_' || name.data[size] == ':'))
		size++;
	return (struct ts_text){ name.data, size };
}

uint64_t ts_hash_stem(struct ts_text name)
{
	struct ts_text stem = stem_of(name);
	return stem.size ? ts_hash_bytes(stem.data, stem.size) : 0;
}

/* Some demanglers begin a template with its return type, or keep Rust's escapes and its hash. */
static bool may_be_spelling_of(struct ts_text logged, struct ts_name name)
{
	struct ts_text stem = stem_of(logged), own = stem_of(name.demangled);
	if (!name.linkage.size)
		return false;
	if (ts_text_equal(stem, own) || ts_text_equal(stem, stem_of(name.linkage)))
		return true;
	if (name.demangled.data == name.linkage.data)
		return false;
	if (ts_text_starts_with(logged, TS_TEXT("_Z")))
		return false;
	return (ts_text_starts_with(stem, own) &&
		ts_text_starts_with(ts_text_skip(stem, own.size), TS_TEXT("::h"))) ||
	       (ts_text_starts_with(own, stem) &&
		ts_text_starts_with(ts_text_skip(own, stem.size), TS_TEXT("::h"))) ||
	       memchr(name.demangled.data, '<', name.demangled.size) ||
	       memchr(name.demangled.data, '$', name.demangled.size);
}

bool ts_may_be_called(const struct ts_answer *answer, struct ts_text logged)
{
	ts_vector_for_each (alias, &answer->aliases)
		if (may_be_spelling_of(logged, *alias))
			return true;
	return may_be_spelling_of(logged, answer->symbol) ||
	       (answer->frames.size &&
		may_be_spelling_of(logged, ts_vector_last(&answer->frames)->function));
}

/* A tombstone's "(function+offset)". Old unwinders gave the nearest exported function before the
 * address, so that is looked up by its start. */
static struct ts_error *check_android_symbol(struct ts_frame_checker *checker,
					     const struct ts_log_frame *frame,
					     struct ts_frame_check *check)
{
	const struct ts_answer *answer = &checker->answer;
	uint64_t start = check->address - frame->function_offset;
	bool is_in_function = check->function.start;
	for (uint64_t step = 0; step <= MAX_STEP_BACK; step += MAX_STEP_BACK) {
		struct ts_error *err = look_up(checker, frame, start + step);
		if (err)
			return err;
		if (!has_function(answer) || !ts_may_be_called(answer, frame->function))
			continue;
		uint64_t distance = start - answer->symbol_start;
		check->has_symbol = distance <= 1; /* A Thumb function's address is odd. */
		if (!frame->function_offset || distance + MAX_STEP_BACK <= 2 * MAX_STEP_BACK)
			return NULL;
	}
	/* The device may have had symbols that this file lacks. */
	if (is_in_function)
		check->fault = "names a function that is not there";
	return NULL;
}

/* A fixed executable runs at its link-time addresses. */
static bool is_misplaced(const struct ts_log_frame *frame, const struct ts_index *index,
			 uint64_t address)
{
	uint64_t bias = frame->runtime_address - address;
	if (!frame->runtime_address || bias % TS_SMALLEST_PAGE)
		return false;
	return ts_index_info(index)->type == ET_EXEC && bias;
}

uint64_t ts_after_step_back(const struct ts_index *index, uint64_t address)
{
	return ts_index_info(index)->machine == EM_AARCH64 ? (address | 3) + 1 : address + 1;
}

struct ts_code_function ts_function_in(const struct ts_answer *answer)
{
	if (!has_function(answer))
		return (struct ts_code_function){ 0 };
	return (struct ts_code_function){ answer->symbol_start, answer->symbol_size,
					  ts_hash_stem(answer->symbol.linkage) };
}

static struct ts_error *describe_target(struct ts_frame_checker *checker,
					const struct ts_log_frame *frame,
					struct ts_code_function *target)
{
	struct ts_error *err = look_up(checker, frame, target->start);
	if (!err && ts_function_in(&checker->answer).start == target->start)
		*target = ts_function_in(&checker->answer);
	return err;
}

static struct ts_error *find_place(struct ts_frame_checker *checker,
				   const struct ts_log_frame *frame, bool reads_code,
				   struct ts_frame_check *check)
{
	const struct ts_binary *binary = binary_of(checker, frame);
	const struct ts_answer *answer = &checker->answer;
	uint64_t stepped = frame->step ? check->address + frame->step
				       : ts_after_step_back(binary->index, check->address);
	uint64_t expected = frame->is_return_address ? check->address : stepped;
	uint64_t other = frame->is_return_address ? stepped : check->address, target;
	if (!reads_code || ts_log_style_has(frame->style, TS_SHAPE_PATCHED) ||
	    !ts_code_is_readable(&checker->code, binary))
		return NULL;
	if (ts_code_follows_call(&checker->code, binary, expected, &check->target.start)) {
		check->place = TS_PLACE_CALL;
		return check->target.start ? describe_target(checker, frame, &check->target) : NULL;
	}
	/* Some crash handlers borrow a style, but not its way with the address. */
	if (ts_code_follows_call(&checker->code, binary, other, &target))
		return NULL;
	/* Signal handlers and coroutines return to the start of a function, and an unwinder that
	 * loses its way finds such pointers on the stack. Stripped, those starts have no symbol. */
	struct ts_error *err = look_up(checker, frame, expected);
	if (has_function(answer) && ts_is_signal_return(answer->symbol.linkage))
		check->place = TS_PLACE_SIGNAL_RETURN;
	else if (has_function(answer) ? answer->symbol_start != expected
				      : answer->reason != TS_REASON_OUTSIDE_CODE &&
						expected % FUNCTION_ALIGNMENT)
		check->place = TS_PLACE_NO_CALL;
	return err;
}

struct ts_error *ts_check_frame(struct ts_frame_checker *checker, const struct ts_log_frame *frame,
				bool reads_code, struct ts_frame_check *ret)
{
	const struct ts_answer *answer = &checker->answer;
	enum ts_reason reason;
	*ret = (struct ts_frame_check){ 0 };
	struct ts_error *err = ts_log_frame_address(checker->symbols, checker->input, frame,
						    &ret->address, &reason);
	/* With no offset, it may be the stub of a symbol that the binary only imports. The kernel
	 * also names code that it has made itself, and Ceph that of any module. */
	if (!err && reason == TS_REASON_UNKNOWN_SYMBOL && frame->address &&
	    frame->style == TS_LOG_GLIBC)
		ret->fault = "counts from a symbol that is not there";
	if (!err && reason == TS_REASON_MODULE_MISMATCH)
		ret->fault = frame->symbol.size
				     ? "counts from a symbol of another place or size"
				     : "is in a mapping of another size than its code has";
	if (err || reason)
		return err;
	if (frame->style == TS_LOG_DATA) {
		ret->gets_name = true;
		return NULL;
	}
	/* A return address belongs to the function before it, unless it counts from its own. */
	bool steps_back = frame->is_return_address && frame->address;
	if ((err = look_up(checker, frame, ret->address - steps_back)))
		return err;
	ret->gets_name = !answer->reason;
	ret->is_outside_code = answer->reason == TS_REASON_OUTSIDE_CODE;
	ret->function = ts_function_in(answer);
	ret->may_be_outermost = ts_text_equal(answer->symbol.linkage, TS_TEXT("_start"));
	ret->has_symbol = frame->symbol.size;
	if (ret->gets_name && is_misplaced(frame, binary_of(checker, frame)->index, ret->address))
		ret->fault = "is not where this fixed executable would run";
	if (frame->style == TS_LOG_ANDROID && frame->function.size)
		err = check_android_symbol(checker, frame, ret);
	if (!err)
		err = find_place(checker, frame, reads_code, ret);
	ret->may_be_outermost |=
		!ret->target.start &&
		ts_is_libc(checker->input->trace->modules.data[frame->module].name);
	return err ? err : ts_steal(checker->code.err);
}

bool ts_may_hold_signal_return(const char *path)
{
	static const char *const others[] = { "ld-musl",    "libc.musl", "linux-vdso",
					      "linux-gate", "[vdso]",	 NULL };
	return ts_text_any(ts_text_base_name(ts_text_of(path)), ts_text_starts_with, others) ||
	       ts_is_libc(path);
}
