#include "daemon/report/crashes/stacks.h"

#include "common/scan.h"
#include "daemon/report/log/backtraces.h"
#include "daemon/trace/dump.h"

/* That a stack in a log is a crash. Only those with the best evidence in their log count. */
enum evidence {
	NO_CRASH,
	UNTITLED,
	THREAD_THAT_ABORTS,
	STATED,
};

struct finder {
	const struct ts_named_trace *input;
	const uint32_t *builds;
	struct ts_signer *signer;
	ts_crash_consumer *consume;
	void *context;
	struct ts_crash_stack stack;

	/* Of a log: */
	enum ts_stack_role role;
	uint64_t report;
	enum evidence best;
	bool knows_best;
	/* The latest crash, which the log may yet print again. */
	struct ts_crash_stack held;
	struct ts_signature held_signature;
	uint64_t held_report; /* 0 if no title calls it a crash. */
};

static void finder_deinit(struct finder *finder)
{
	ts_crash_frame_vector_deinit(&finder->stack.frames);
	ts_crash_frame_vector_deinit(&finder->held.frames);
}

/* @p site gives the module, the address and the reason. */
static struct ts_error *add_frame(struct finder *finder, const struct ts_site *site,
				  const struct ts_frame *frame)
{
	struct ts_signer *signer = finder->signer;
	struct ts_crash_frame added = { .address = site->address,
					.line = frame->line,
					.reason = site->reason,
					.has_module = site->module != TS_NO_MODULE };
	struct ts_text module = ts_module_label(finder->input->trace, site->module, site->location);
	struct ts_error *err;
	if ((err = ts_signer_add(signer, frame->function.demangled, &added.function)) ||
	    (err = ts_signer_add(signer, frame->file, &added.file)) ||
	    (err = ts_signer_add(signer, module, &added.module)) ||
	    (err = ts_signer_add(signer, TS_TEXT(""), &added.build)))
		return err;
	if (site->module != TS_NO_MODULE)
		added.build = finder->builds[site->module];
	return ts_crash_frame_vector_append(&finder->stack.frames, added) ? NULL : &ts_enomem;
}

static enum evidence evidence_of(const struct finder *finder, const struct ts_signature *signature)
{
	if (finder->role == TS_ROLE_OTHER_THREAD)
		return signature->is_fatal ? THREAD_THAT_ABORTS : NO_CRASH;
	return finder->role == TS_ROLE_CRASH || signature->is_fatal || signature->fault ? STATED
											: UNTITLED;
}

static struct ts_error *release(struct finder *finder)
{
	return finder->held.frames.size
		       ? finder->consume(finder->context, &finder->held, &finder->held_signature)
		       : NULL;
}

static bool has_one_address(const struct ts_crash_stack *stack)
{
	ts_vector_for_each (frame, &stack->frames)
		if (frame->address != stack->frames.data->address)
			return false;
	return true;
}

/* Two reports may be of one crash: the kernel's line and then systemd-coredump's stack, or
 * valgrind's invalid access and then the signal. */
static bool continues_held(const struct finder *finder)
{
	const struct ts_crash_stack *held = &finder->held, *stack = &finder->stack;
	struct ts_text cause = ts_signer_text(finder->signer, stack->cause);
	if (!held->frames.size || !held->frames.data->address ||
	    held->frames.data->address != stack->frames.data->address)
		return false;
	if (ts_text_starts_with(ts_signer_text(finder->signer, held->cause), TS_TEXT("invalid-")))
		return ts_text_starts_with(cause, TS_TEXT("SIG"));
	return !cause.size && has_one_address(held) && !has_one_address(stack);
}

/* A writer may print a crash's first frame, then other threads, and then its whole stack. */
static struct ts_error *hold(struct finder *finder, const struct ts_signature *signature)
{
	uint64_t report = finder->role == TS_ROLE_CRASH ? finder->report : 0;
	struct ts_error *err = NULL;
	if (continues_held(finder))
		finder->stack.cause = finder->held.cause;
	else if (!report || report != finder->held_report)
		err = release(finder);
	struct ts_crash_stack earlier = finder->held;
	finder->held = finder->stack;
	finder->stack = earlier;
	finder->held_signature = *signature;
	finder->held_report = report;
	return err;
}

static struct ts_error *end_backtrace(struct finder *finder)
{
	if (!finder->stack.frames.size)
		return NULL;
	struct ts_signature signature;
	struct ts_error *err = ts_sign(finder->signer, &finder->stack, &signature);
	enum evidence evidence = err ? NO_CRASH : evidence_of(finder, &signature);
	if (evidence > finder->best)
		finder->best = evidence;
	if (finder->knows_best && evidence && evidence == finder->best)
		err = hold(finder, &signature);
	finder->stack.frames.size = 0;
	return err;
}

static struct ts_error *begin_backtrace(struct finder *finder, const struct ts_log_entry *entry)
{
	const struct ts_stack_title *title = entry->title;
	struct ts_error *err = end_backtrace(finder);
	finder->role = title->role;
	finder->report = title->report;
	finder->stack.is_self_printed = entry->answer.follows_call;
	return err ? err
		   : ts_signer_add(finder->signer, ts_text_of(title->cause), &finder->stack.cause);
}

static struct ts_error *add_entry(void *context, const struct ts_log_entry *entry)
{
	struct finder *finder = context;
	struct ts_crash_frame_vector *frames = &finder->stack.frames;
	const struct ts_log_answer *answer = &entry->answer;
	struct ts_error *err = entry->begins_backtrace ? begin_backtrace(finder, entry) : NULL;
	if (finder->role != TS_ROLE_CRASH && finder->role != TS_ROLE_UNKNOWN &&
	    finder->role != TS_ROLE_OTHER_THREAD)
		return err;
	const struct ts_site site = { .address = answer->address,
				      .module = entry->frame->module,
				      .reason = answer->reason };
	const struct ts_frame own = ts_log_own_frame(entry->frame);
	size_t count = answer->count ? answer->count : 1;
	for (size_t i = 0; i < count && frames->size < TS_MAX_CRASH_DEPTH && !err; i++)
		if (!(err = add_frame(finder, &site, answer->count ? &answer->frames[i] : &own)))
			ts_vector_last(frames)->is_signal_return = answer->is_signal_return;
	return err;
}

static struct ts_error *walk_log(struct finder *finder)
{
	finder->role = TS_ROLE_UNKNOWN;
	struct ts_error *err = ts_walk_backtraces(finder->input, add_entry, finder);
	return err ? err : end_backtrace(finder);
}

static struct ts_error *add_saved_frame(struct finder *finder, const struct ts_sample_frame *saved)
{
	const struct ts_sites *sites = &finder->input->sites;
	const struct ts_site *site = ts_site_of_frame(sites, saved);
	struct ts_crash_frame_vector *frames = &finder->stack.frames;
	size_t count;
	const struct ts_frame *named = ts_site_frames(sites, site, &count);
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && frames->size < TS_MAX_CRASH_DEPTH && !err; i++)
		if (!(err = add_frame(finder, site, &named[i])))
			ts_vector_last(frames)->is_signal_return =
				saved->traits & TS_FRAME_OF_SIGNAL;
	return err;
}

static struct ts_error *add_thread(void *context, const struct ts_thread_stack *thread)
{
	struct finder *finder = context;
	const struct ts_crash *crash = &finder->input->trace->crash;
	if (!crash->has_stack || thread->thread != crash->stack)
		return NULL;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < thread->unwound.frame_count && !err; i++)
		err = add_saved_frame(finder, &thread->frames[i]);
	struct ts_signature signature;
	if (err || !finder->stack.frames.size ||
	    (err = ts_signer_add(finder->signer, ts_text_of(crash->cause), &finder->stack.cause)) ||
	    (err = ts_sign(finder->signer, &finder->stack, &signature)))
		return err;
	/* The signal of the dump may be the handler's own, and not the one that it handled. */
	if (signature.fault && strcmp(crash->cause, "SIGABRT") == 0)
		err = ts_signer_add(finder->signer, TS_TEXT(""), &finder->stack.cause);
	return err ? err : finder->consume(finder->context, &finder->stack, &signature);
}

struct ts_error *ts_find_crashes(const struct ts_named_trace *input, const uint32_t *builds,
				 struct ts_signer *signer, ts_crash_consumer *consume,
				 void *context)
{
	ts_cleanup(finder_deinit) struct finder finder = { .input = input,
							   .builds = builds,
							   .signer = signer,
							   .consume = consume,
							   .context = context };
	if (!input->answer)
		return ts_read_threads(input->trace, add_thread, &finder);
	struct ts_error *err = walk_log(&finder);
	finder.knows_best = true;
	return err || !finder.best || (err = walk_log(&finder)) ? err : release(&finder);
}
