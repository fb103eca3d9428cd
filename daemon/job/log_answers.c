#include "daemon/job/log_answers.h"

#include <elf.h>

#include "common/scan.h"
#include "daemon/job/log_cuts.h"
#include "daemon/job/log_placing.h"
#include "daemon/job/verify/frames.h"
#include "daemon/job/verify/verify.h"

/* Of __restore_rt on x86-64. */
#define SIGNAL_RETURN_ALIGNMENT 16

struct ts_log_answers {
	const struct ts_job_trace *input;
	struct ts_resolution resolution;
	struct ts_answer answer;
	struct ts_frame variable;
	struct ts_log_symbols symbols;
	struct ts_stack_cutter cutter;
	struct ts_pair_set runtimes; /* Modules, with whether their sanitizer adjusts markup. */
	/* The readable form of each of the log's `names`: a NUL after each. */
	struct ts_buffer demangled;
	struct ts_u64_vector demangled_starts;
};

void ts_log_answers_destroy(struct ts_log_answers *answers)
{
	if (!answers)
		return;
	ts_answer_deinit(&answers->answer);
	ts_log_symbols_deinit(&answers->symbols);
	ts_stack_cutter_deinit(&answers->cutter);
	ts_pair_set_deinit(&answers->runtimes);
	ts_buffer_deinit(&answers->demangled);
	ts_u64_vector_deinit(&answers->demangled_starts);
	free(answers);
}

static struct ts_text file_name_of(const struct ts_log_answers *answers,
				   const struct ts_log_frame *frame)
{
	const char *path = answers->input->trace->modules.data[frame->module].name;
	return ts_text_base_name(ts_text_of(path));
}

/* NULL if the frame's module has no binary, or is to be left alone. */
static const struct ts_index *index_of(const struct ts_log_answers *answers,
				       const struct ts_log_frame *frame)
{
	const struct ts_binding *binding = &answers->input->bindings[frame->module];
	return binding->excluded || binding->verification == TS_MISMATCH
		       ? NULL
		       : binding->module.binary.index;
}

static bool is_in_libc(const struct ts_log_answers *answers, const struct ts_log_frame *frame)
{
	return ts_is_libc(answers->input->trace->modules.data[frame->module].name);
}

/* A handler returns to the very start of the code that ends it, and the frame after that was
 * interrupted, so neither address follows a call. */
static struct ts_error *classify_callee(struct ts_log_answers *answers,
					const struct ts_log_frame *frame,
					enum ts_log_callee previous, enum ts_log_callee *ret)
{
	*ret = is_in_libc(answers, frame) ? TS_CALLEE_LIBC : TS_CALLEE_OTHER;
	if (frame->symbol.size)
		return NULL;
	const struct ts_index *index =
		frame->origin == TS_FROM_LINK ? index_of(answers, frame) : NULL;
	struct ts_answer *found = &answers->answer;
	unsigned flags = TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED;
	struct ts_error *err = index ? ts_index_lookup(index, frame->address, flags, found) : NULL;
	if (err)
		return err;
	if (index && found->symbol_start == frame->address &&
	    ts_is_signal_return(found->symbol.linkage))
		*ret = TS_CALLEE_SIGNAL_RETURN;
	else if (*ret == TS_CALLEE_LIBC && previous == TS_CALLEE_OTHER &&
		 !(frame->address % SIGNAL_RETURN_ALIGNMENT) &&
		 (!index || ts_index_info(index)->is_stripped))
		*ret = TS_CALLEE_LIKE_SIGNAL_RETURN;
	return NULL;
}

/* A program enters libc by an exported function, so a lone frame of libc that has none is the
 * return from a signal, but for a rare tail call. */
static bool was_interrupted(const struct ts_log_answers *answers, const struct ts_log_frame *frame,
			    enum ts_log_callee callee)
{
	if (callee != TS_CALLEE_LIKE_SIGNAL_RETURN)
		return callee == TS_CALLEE_SIGNAL_RETURN;
	const struct ts_index *index = index_of(answers, frame);
	return index && ts_index_info(index)->machine == EM_X86_64 && !is_in_libc(answers, frame);
}

static enum ts_markup_stack classify_by_file_name(struct ts_text name)
{
	if (!ts_scan(&name, TS_TEXT("libclang_rt.")))
		return TS_STACK_UNKNOWN;
	return ts_text_starts_with(name, TS_TEXT("tsan")) ? TS_STACK_OF_RETURNS : TS_STACK_OF_CALLS;
}

/* A stack that a sanitizer prints on request has no title, but begins in the function that prints
 * it. Of the sanitizers, only ThreadSanitizer leaves its return addresses as they are. */
static struct ts_error *classify_stack(struct ts_log_answers *answers,
				       const struct ts_log_frame *first, enum ts_markup_stack *ret)
{
	*ret = first->may_be_adjusted ? TS_STACK_UNKNOWN : TS_STACK_OF_RETURNS;
	if (!first->is_return_address || first->module == TS_NO_MODULE)
		return NULL;
	if (first->may_be_adjusted)
		*ret = classify_by_file_name(file_name_of(answers, first));
	const struct ts_index *index = index_of(answers, first);
	if (!index)
		return NULL;
	struct ts_answer *found = &answers->answer;
	struct ts_error *err = ts_index_lookup(index, first->address - 1,
					       TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED, found);
	if (err || !found->symbol.linkage.size)
		return err;
	*ret = TS_STACK_OF_RETURNS;
	if (!ts_text_equal(found->symbol.linkage, TS_TEXT("__sanitizer_print_stack_trace")) ||
	    ts_pair_set_find(&answers->runtimes, first->module, false) != TS_NOT_FOUND)
		return NULL;
	bool is_tsan = false;
	if (ts_pair_set_find(&answers->runtimes, first->module, true) == TS_NOT_FOUND &&
	    (err = ts_find_symbol(index, "__tsan_init", &is_tsan, NULL)))
		return err;
	*ret = is_tsan ? TS_STACK_OF_RETURNS : TS_STACK_OF_CALLS;
	return ts_pair_set_add(&answers->runtimes, first->module, !is_tsan) == TS_NOT_FOUND
		       ? &ts_enomem
		       : NULL;
}

static void answer_with_name(struct ts_log_answers *answers, struct ts_name name,
			     struct ts_log_answer *answer)
{
	answers->variable = (struct ts_frame){ .function = name };
	answer->frames = &answers->variable;
	answer->count = 1;
}

/* Names and paths as sanitizers print them. Only clang's, which give build-ids, unwrap names. */
static void spell_as_sanitizer(struct ts_frame *frame, bool is_clang)
{
	ts_scan(&frame->file, TS_TEXT("./"));
	struct ts_text name = frame->function.demangled;
	if (is_clang && (ts_scan(&name, TS_TEXT("___interceptor_")) ||
			 ts_scan(&name, TS_TEXT("__interceptor_"))))
		frame->function = (struct ts_name){ name, name };
	const char *version = ts_text_find(name, TS_TEXT("@"));
	if (version && frame->file.size)
		frame->function.demangled.size = version - name.data;
}

/* A runtime may leave out a suffix, a version or the parameters. */
static bool is_called(struct ts_name name, struct ts_text logged)
{
	struct ts_text rest = name.demangled;
	return ts_text_equal(name.linkage, logged) ||
	       (ts_scan(&rest, logged) && (!rest.size || strchr(".@( ", *rest.data)));
}

/* In a stripped file, a runtime takes the nearest symbol before the address, such as `_init`. A
 * stripped file's symbol without a size is no better a guess. */
static bool contradicts(const struct ts_index *index, const struct ts_answer *found,
			struct ts_text logged)
{
	ts_vector_for_each (alias, &found->aliases)
		if (is_called(*alias, logged))
			return false;
	ts_vector_for_each (source, &found->frames)
		if (is_called(source->function, logged))
			return false;
	return found->symbol.linkage.size && !is_called(found->symbol, logged) &&
	       (found->symbol_size || !ts_index_info(index)->is_stripped);
}

/* Most writers name only what a symbol covers, so where the binary has another name, it is more
 * likely another build than they are wrong. They may have looked the return address up as it is. */
static struct ts_error *check_logged_name(struct ts_log_answers *answers,
					  const struct ts_log_frame *frame,
					  struct ts_log_answer *answer)
{
	static const char *const markers[] = { "_init", "_fini", "_end", "_start", NULL };
	const struct ts_index *index = index_of(answers, frame);
	struct ts_answer *found = &answers->answer;
	for (int after = 0; after <= answer->follows_call; after++) {
		struct ts_error *err = ts_index_lookup(index, answer->address + after,
						       TS_LOOKUP_SYMBOL | TS_LOOKUP_ALIASES, found);
		if (err || ts_may_be_called(found, frame->function))
			return err;
		if (!after && !(answer->corrects_name =
					found->symbol.linkage.size &&
					(found->symbol_size || !ts_index_info(index)->is_stripped)))
			return NULL;
	}
	if (answers->input->bindings[frame->module].verification == TS_UNVERIFIED &&
	    !ts_text_any(frame->function, ts_text_equal, markers))
		answer->reason = TS_REASON_MODULE_MISMATCH;
	return NULL;
}

static struct ts_error *name_frame(struct ts_log_answers *answers, const struct ts_module *module,
				   const struct ts_log_frame *frame, struct ts_log_answer *answer)
{
	bool is_data = frame->style == TS_LOG_DATA;
	bool is_sanitizer =
		ts_log_family(frame->style) == TS_LOG_SANITIZER || frame->style == TS_LOG_SUMMARY;
	bool has_build_id = answers->input->trace->modules.data[frame->module].build_id;
	struct ts_answer *found = &answers->answer;
	unsigned flags = answers->resolution.flags | (is_data ? TS_LOOKUP_SYMBOL : 0);
	bool may_be_guess = frame->function.size && !frame->symbol.size;
	struct ts_error *err;
	if (may_be_guess && !ts_log_style_has(frame->style, TS_SHAPE_GUESSES)) {
		if ((err = check_logged_name(answers, frame, answer)) || answer->reason)
			return err;
		may_be_guess = false;
	}
	if (may_be_guess)
		flags |= TS_LOOKUP_SYMBOL | TS_LOOKUP_ALIASES;
	if ((err = ts_module_name(module, (struct ts_link_address){ .value = answer->address },
				  flags, found)))
		return err;
	if (is_data && found->symbol.linkage.size) {
		answer_with_name(answers, found->symbol, answer);
	} else if (is_data || !found->frames.size) {
		answer->reason = is_data ? TS_REASON_NOT_COVERED : found->reason;
	} else {
		ts_vector_for_each (source, &found->frames) {
			if (is_sanitizer)
				spell_as_sanitizer(source, has_build_id);
			if (!answers->resolution.lines)
				source->file.size = 0;
		}
		answer->count = answers->resolution.inlines ? found->frames.size : 1;
		answer->frames = found->frames.data + found->frames.size - answer->count;
		answer->corrects_name |=
			may_be_guess && contradicts(module->binary.index, found, frame->function);
	}
	return NULL;
}

static struct ts_text readable_name(const struct ts_log_answers *answers, struct ts_text name)
{
	uint32_t number = ts_string_set_find(&answers->input->trace->names, name);
	if (number >= answers->demangled_starts.size)
		return name;
	const char *readable = answers->demangled.data + answers->demangled_starts.data[number];
	return *readable ? ts_text_of(readable) : name;
}

/* Say whether the frame's address is the one after a call. */
static struct ts_error *classify_address(struct ts_log_answers *answers,
					 const struct ts_log_frame *frame,
					 struct ts_log_progress *progress,
					 struct ts_log_answer *answer)
{
	struct ts_error *err = NULL;
	enum ts_log_callee callee = frame->follows_gap ? TS_CALLEE_OTHER : progress->callee;
	progress->callee = TS_CALLEE_OTHER;
	answer->follows_call = frame->is_return_address;
	if (frame->style == TS_LOG_MARKUP) {
		if (!frame->number)
			err = classify_stack(answers, frame, &progress->stack);
		answer->follows_call &= progress->stack != TS_STACK_OF_CALLS;
	} else if (frame->is_aside) {
		return NULL;
	} else if (!frame->symbol.size && ts_is_signal_return(frame->function)) {
		progress->callee = TS_CALLEE_SIGNAL_RETURN;
		answer->follows_call = false;
	} else if (frame->module != TS_NO_MODULE && !frame->is_return_address) {
		progress->callee = frame->is_pc && is_in_libc(answers, frame) ? TS_CALLEE_LIBC
									      : TS_CALLEE_OTHER;
	} else if (frame->module != TS_NO_MODULE) {
		err = classify_callee(answers, frame, callee, &progress->callee);
		answer->follows_call = progress->callee != TS_CALLEE_SIGNAL_RETURN &&
				       (frame->rule == TS_RULE_ONLY_RETURNS ||
					!was_interrupted(answers, frame, callee));
	}
	answer->is_signal_return = progress->callee == TS_CALLEE_SIGNAL_RETURN ||
				   progress->callee == TS_CALLEE_LIKE_SIGNAL_RETURN;
	return err;
}

/* Count a frame that wants names from the link-time origin, or give the reason why not. */
static struct ts_error *locate(struct ts_log_answers *answers, struct ts_placed_frame *placed)
{
	struct ts_log_frame *frame = &placed->frame;
	if (frame->module == TS_NO_MODULE) {
		if (!frame->is_finished && frame->style != TS_LOG_SYMBOL)
			placed->reason = frame->is_ambiguous ? TS_REASON_AMBIGUOUS_PROCESS
							     : TS_REASON_NO_MODULE;
		return NULL;
	}
	const struct ts_binding *binding = &answers->input->bindings[frame->module];
	if (binding->excluded || (placed->reason = ts_module_reason(&binding->module)))
		return NULL;
	uint64_t address;
	struct ts_error *err = ts_log_frame_address(&answers->symbols, answers->input, frame,
						    &address, &placed->reason);
	if (err || placed->reason)
		return err;
	frame->origin = TS_FROM_LINK;
	frame->address = address;
	if (binding->verification == TS_MISMATCH)
		placed->reason = TS_REASON_MODULE_MISMATCH;
	return NULL;
}

static struct ts_error *answer_frame(struct ts_log_answers *answers,
				     const struct ts_log_frame *logged,
				     struct ts_log_progress *progress, struct ts_log_answer *ret)
{
	struct ts_placed_frame placed;
	const struct ts_log_frame *frame = &placed.frame;
	struct ts_error *err = ts_place_frame(answers->input, &answers->symbols, logged, &placed);
	*ret = (struct ts_log_answer){ .is_text = placed.is_text };
	if (err || ret->is_text || (err = locate(answers, &placed)))
		return err;
	/* At the very start of its symbol, it is what the log calls it. */
	if (!logged->address && ts_is_signal_return(logged->symbol))
		placed.frame.symbol.size = 0;
	if ((err = classify_address(answers, frame, progress, ret)))
		return err;
	ret->follows_call &= !placed.is_interrupted;
	ret->is_signal_return |= placed.is_signal_return;
	ret->address = frame->address - ret->follows_call;
	ret->reason = placed.reason;
	if (frame->style == TS_LOG_SYMBOL) {
		struct ts_name name = { frame->function, readable_name(answers, frame->function) };
		answer_with_name(answers, name, ret);
	}
	if (ret->reason || frame->module == TS_NO_MODULE || !index_of(answers, frame))
		return NULL;
	return name_frame(answers, &answers->input->bindings[frame->module].module, frame, ret);
}

static struct ts_error *cut_stack(struct ts_log_answers *answers, const struct ts_log_frame *frame,
				  const struct ts_log_answer *answer, bool *begins_ret)
{
	return ts_cut_stack(&answers->cutter, frame, answer, begins_ret);
}

struct miss_counter {
	struct ts_log_answers *answers;
	struct ts_reply *reply;
	struct ts_log_progress progress;
	struct ts_pair_set misses;
};

/* On x86 a sanitizer steps back one byte, so that a second step stays inside the call. Elsewhere it
 * steps to the call's start. */
static void warn_of_unknown_stack(const struct miss_counter *counter,
				  const struct ts_log_frame *frame)
{
	uint16_t machine = ts_index_info(index_of(counter->answers, frame))->machine;
	if (machine != EM_X86_64 && machine != EM_386)
		ts_warn(&counter->reply->warnings,
			"a stack of markup does not say who wrote it; if a sanitizer did, its "
			"frames are one instruction early; give the binary of its frame 0");
}

static struct ts_error *count_misses(void *context, const struct ts_log_line *line)
{
	struct miss_counter *counter = context;
	ts_vector_for_each (frame, &line->frames) {
		struct ts_log_answer answer;
		struct ts_error *err =
			answer_frame(counter->answers, frame, &counter->progress, &answer);
		if (err)
			return err;
		if (answer.count && frame->may_be_adjusted &&
		    counter->progress.stack == TS_STACK_UNKNOWN)
			warn_of_unknown_stack(counter, frame);
		if (!answer.reason)
			continue;
		bool is_placed = frame->module != TS_NO_MODULE && !frame->symbol.size;
		uint64_t key = is_placed || !frame->runtime_address ? answer.address
								    : frame->runtime_address;
		size_t known = counter->misses.size;
		uint32_t number = known < TS_MAX_SITES
					  ? ts_pair_set_add(&counter->misses, frame->module, key)
					  : known;
		if (number == TS_NOT_FOUND)
			return &ts_enomem;
		counter->reply->head.misses[answer.reason] += number == known;
	}
	return NULL;
}

/* If that fails, the names stay as they are. */
static struct ts_error *demangle_names(struct ts_log_answers *answers, struct ts_trace_job *job)
{
	const struct ts_string_set *names = &answers->input->trace->names;
	if (!ts_string_set_size(names) || (answers->resolution.flags & TS_LOOKUP_NO_DEMANGLED))
		return NULL;
	struct ts_buffer *all = &answers->demangled;
	ts_cleanup_error struct ts_error *err = ts_resolver_demangle(
		job->request->service->resolver, job->request->caller.space, names, all);
	if (err) {
		ts_warn(&job->reply->warnings, "symbols are not demangled: %s", err->message);
		return NULL;
	}
	if (!ts_buffer_c_string(all))
		return &ts_enomem;
	for (size_t start = 0; start < all->size; start += strlen(all->data + start) + 1)
		if (!ts_u64_vector_append(&answers->demangled_starts, start))
			return &ts_enomem;
	return NULL;
}

struct ts_error *ts_name_log(struct ts_trace_job *job, const struct ts_job_trace *input,
			     struct ts_resolution resolution, struct ts_named_trace *ret)
{
	const struct ts_trace *log = input->trace;
	const struct ts_log_facts *facts = ts_log_facts(log);
	struct ts_log_answers *answers = ret->answers = malloc(sizeof(*answers));
	if (!answers)
		return &ts_enomem;
	*answers = (struct ts_log_answers){ .input = input, .resolution = resolution };
	answers->cutter = (struct ts_stack_cutter){ .input = input,
						    .code.store = job->request->service->store };
	ret->answer = answer_frame;
	ret->cut = cut_stack;
	ret->mismatches = facts->progress.mismatches;
	if (log->is_plain_text)
		return NULL;
	struct miss_counter counter = { .answers = answers,
					.reply = job->reply,
					.progress = facts->progress };
	struct ts_error *err = ts_place_stacks(job, input, &answers->symbols);
	if (!err && !(err = ts_verify_log(job, input, &answers->symbols, &ret->mismatches)))
		err = ts_log_read(log, count_misses, &counter);
	ts_pair_set_deinit(&counter.misses);
	return err ? err : demangle_names(answers, job);
}
