/* A cut by time or duration cannot decide on a call at its entry. So the entry is held back on the
 * stack, and shown once the call qualifies. A caller always qualifies before its callee. */
#include "daemon/trace/timed.h"

enum {
	MAX_OPEN_CALLS = 10000000,
	/* Of the functions that may have made one call. With more, its caller is not known. */
	MAX_SUSPECTS = 64,
};

TS_DEFINE_VECTOR(frame_vector, struct ts_timed_frame)

#define NO_SELECTION SIZE_MAX

struct thread {
	struct frame_vector stack;
	/* The frames from `base` on are within a selected function; those below `shown` were shown.
	 */
	size_t base, shown;
	size_t counted; /* The frames below this are in the walker's `open_counts`. */
	uint64_t ticks;
	/* The functions that its open stand-ins may be. A stand-in's `argument` is where its own
	 * begin. */
	struct ts_u32_vector suspects;
};
TS_DEFINE_VECTOR(thread_vector, struct thread)

struct ts_timed_walker {
	struct ts_timed_trace *timed;
	struct ts_timed_cut cut;
	const struct ts_timed_visitor *visitor;
	void *context;
	struct thread_vector threads;
	/* By thread and function: spares an exit without an entry the search of a deep stack.
	 * Frames are only counted once an exit does not match the top one. */
	struct ts_pair_set open_numbers;
	struct ts_u32_vector open_counts;
	size_t open_total;
	uint64_t ordinal; /* Even. The odd one before is for a stand-in. */
	bool needs_pairs;
};

static struct ts_error *show_record(const struct ts_timed_walker *walker,
				    const struct ts_timed_record *record)
{
	return walker->visitor->record ? walker->visitor->record(walker->context, record) : NULL;
}

static struct ts_timed_call call_at(const struct thread *thread, uint32_t number, size_t depth)
{
	return (struct ts_timed_call){ .thread = number,
				       .stack = thread->stack.data + thread->base,
				       .depth = depth - thread->base };
}

static bool selects_calls(const struct ts_timed_cut *cut)
{
	return cut->functions || cut->is_slow_only;
}

static bool is_stand_in(const struct ts_timed_walker *walker, uint32_t function)
{
	return walker->timed->callers.is_in_use && function == walker->timed->callers.unknown;
}

static struct ts_error *show_entry(const struct ts_timed_walker *walker, struct thread *thread,
				   const struct ts_timed_record *record)
{
	struct ts_timed_call call = call_at(thread, record->thread, ++thread->shown);
	struct ts_error *err =
		is_stand_in(walker, record->function) ? NULL : show_record(walker, record);
	return err || !walker->visitor->enter ? err
					      : walker->visitor->enter(walker->context, &call);
}

static struct ts_error *show_held_back(const struct ts_timed_walker *walker, struct thread *thread,
				       const struct ts_timed_record *now)
{
	struct ts_error *err = NULL;
	while (!err && thread->base != NO_SELECTION && thread->shown < thread->stack.size &&
	       ts_timed_cut_spans(&walker->cut, &thread->stack.data[thread->shown], now->ticks)) {
		const struct ts_timed_frame *frame = &thread->stack.data[thread->shown];
		struct ts_timed_record entry = { .ticks = frame->entered,
						 .kind = frame->kind,
						 .thread = now->thread,
						 .function = frame->function,
						 .cpu = frame->cpu,
						 .arguments = &frame->argument,
						 .argument_count = frame->has_argument };
		err = show_entry(walker, thread, &entry);
	}
	return err;
}

static struct ts_error *enter(struct ts_timed_walker *walker, struct thread *thread,
			      const struct ts_timed_record *record, uint64_t ordinal)
{
	if (walker->open_total++ == MAX_OPEN_CALLS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the log has more than %d calls that have not ended; check "
				       "that it records exits",
				       MAX_OPEN_CALLS);
	if (!frame_vector_reserve(&thread->stack, 1))
		return &ts_enomem;
	/* Filled in place: copying fields of mixed sizes just after writing them stalls the CPU. */
	size_t position = thread->stack.size++;
	struct ts_timed_frame *frame = &thread->stack.data[position];
	*frame = (struct ts_timed_frame){ .entered = record->ticks,
					  .ordinal = ordinal,
					  .argument =
						  record->argument_count ? record->arguments[0] : 0,
					  .function = record->function,
					  .cpu = record->cpu,
					  .kind = record->kind,
					  .has_argument = record->argument_count };
	if (thread->base == NO_SELECTION && ts_timed_cut_selects(&walker->cut, frame))
		thread->base = thread->shown = position;
	if (thread->base == NO_SELECTION || thread->shown < position ||
	    !ts_timed_cut_spans(&walker->cut, frame, record->ticks))
		return NULL;
	return show_entry(walker, thread, record);
}

static struct ts_error *end_call(struct ts_timed_walker *walker, struct thread *thread,
				 const struct ts_timed_record *record)
{
	size_t depth = thread->stack.size--;
	const struct ts_timed_frame *frame = &thread->stack.data[depth - 1];
	if (thread->counted == depth) {
		thread->counted--;
		walker->open_counts.data[ts_pair_set_find(&walker->open_numbers, record->thread,
							  frame->function)]--;
	}
	walker->open_total--;
	if (is_stand_in(walker, frame->function))
		thread->suspects.size = frame->argument;
	/* Clocks of different processors may disagree by a little. */
	uint64_t ticks = record->ticks > frame->entered ? record->ticks - frame->entered
							: frame->entered - record->ticks;
	if (depth > 1)
		thread->stack.data[depth - 2].callee_ticks += ticks;

	struct ts_error *err = NULL;
	if (thread->base != NO_SELECTION && thread->shown == depth) {
		struct ts_timed_call call = call_at(thread, record->thread, thread->shown--);
		call.exited = record->ticks;
		call.ticks = ticks;
		call.self_ticks = ticks > frame->callee_ticks ? ticks - frame->callee_ticks : 0;
		if (frame->function == record->function)
			err = show_record(walker, record);
		if (!err && walker->visitor->exit)
			err = walker->visitor->exit(walker->context, &call);
	}
	if (selects_calls(&walker->cut) && thread->base == depth - 1)
		thread->base = NO_SELECTION;
	return err;
}

/* A record that belongs to no call is kept unless the cut asks for what it cannot tell. */
static struct ts_error *show_loose(const struct ts_timed_walker *walker,
				   const struct thread *thread,
				   const struct ts_timed_record *record)
{
	const struct ts_timed_cut *cut = &walker->cut;
	bool is_kept = thread->base != NO_SELECTION && !cut->min_ticks &&
		       record->ticks >= cut->from && record->ticks <= cut->to;
	return is_kept ? show_record(walker, record) : NULL;
}

static bool count_frames(struct ts_timed_walker *walker, struct thread *thread, uint32_t number)
{
	for (; thread->counted < thread->stack.size; thread->counted++) {
		uint32_t pair = ts_pair_set_add(&walker->open_numbers, number,
						thread->stack.data[thread->counted].function);
		if (!ts_u32_vector_ensure(&walker->open_counts, pair, 0))
			return false;
		walker->open_counts.data[pair]++;
	}
	return true;
}

/* The depth of the call that an exit ends; 0 if there is none. */
static struct ts_error *find_call(struct ts_timed_walker *walker, struct thread *thread,
				  const struct ts_timed_record *record, size_t *ret)
{
	*ret = thread->stack.size;
	if (!*ret || thread->stack.data[*ret - 1].function == record->function)
		return NULL;
	if (!count_frames(walker, thread, record->thread))
		return &ts_enomem;
	uint32_t pair = ts_pair_set_find(&walker->open_numbers, record->thread, record->function);
	if (pair == TS_NOT_FOUND || !walker->open_counts.data[pair])
		*ret = 0;
	while (*ret && thread->stack.data[*ret - 1].function != record->function)
		--*ret;
	return NULL;
}

/* The first walk notes the frames from @p first on, which got no exit, and the one that called
 * them.
 */
__attribute__((noinline)) static bool note_exitless(const struct ts_timed_walker *walker,
						    const struct thread *thread, size_t first,
						    struct ts_call_set *set)
{
	struct ts_timed_trace *timed = walker->timed;
	if (first == thread->stack.size || timed->is_checked || !timed->may_lack_exits)
		return true;
	for (size_t i = first ? first - 1 : 0; i < thread->stack.size; i++) {
		const struct ts_timed_frame *frame = &thread->stack.data[i];
		timed->functions.data[frame->function].may_be_unwound_or_catch = true;
		if (i >= first && !ts_call_set_add(set, frame->ordinal))
			return false;
	}
	return true;
}

static struct ts_error *leave(struct ts_timed_walker *walker, struct thread *thread,
			      const struct ts_timed_record *record)
{
	struct ts_timed_faults *faults = &walker->timed->faults;
	size_t depth;
	struct ts_error *err = find_call(walker, thread, record, &depth);
	if (err)
		return err;
	if (!depth) {
		faults->unmatched_exits++;
		return show_loose(walker, thread, record);
	}
	faults->unwound_calls += thread->stack.size - depth;
	if (depth < thread->stack.size &&
	    !note_exitless(walker, thread, depth, &walker->timed->callers.unwound))
		return &ts_enomem;
	while (!err && thread->stack.size >= depth)
		err = end_call(walker, thread, record);
	return err;
}

static bool calls_directly(const struct ts_timed_walker *walker, uint32_t caller, uint32_t callee)
{
	return ts_pair_set_find(&walker->timed->callers.direct_calls, caller, callee) !=
	       TS_NOT_FOUND;
}

static bool is_unwound(const struct ts_timed_walker *walker, const struct ts_timed_frame *frame)
{
	return ts_call_set_has(&walker->timed->callers.unwound, frame->ordinal);
}

#define UNKNOWN_CALLER SIZE_MAX

/* The depth of the one open call whose code calls @p callee, of the catcher at depth @p catcher and
 * those above it. A catcher at depth 0 began before the log, and may call anything. */
static size_t find_caller(const struct ts_timed_walker *walker, const struct thread *thread,
			  size_t catcher, uint32_t callee)
{
	size_t found = catcher ? UNKNOWN_CALLER : 0;
	for (size_t depth = catcher ? catcher : 1; depth <= thread->stack.size; depth++) {
		const struct ts_timed_frame *frame = &thread->stack.data[depth - 1];
		if (is_stand_in(walker, frame->function)) {
			if (thread->suspects.size - frame->argument == MAX_SUSPECTS)
				return UNKNOWN_CALLER;
			for (size_t i = frame->argument; i < thread->suspects.size; i++)
				if (calls_directly(walker, thread->suspects.data[i], callee))
					return UNKNOWN_CALLER;
		} else if (calls_directly(walker, frame->function, callee)) {
			if (found != UNKNOWN_CALLER)
				return UNKNOWN_CALLER;
			found = depth;
		}
	}
	return found;
}

static bool add_suspect(struct ts_u32_vector *suspects, size_t first, uint32_t function)
{
	for (size_t i = first; i < suspects->size; i++)
		if (suspects->data[i] == function)
			return true;
	return suspects->size - first == MAX_SUSPECTS || ts_u32_vector_append(suspects, function);
}

/* Before an entry: ends the unwound calls above its caller. If that is not known, one stand-in
 * takes the place of them all. */
__attribute__((noinline)) static struct ts_error *place_call(struct ts_timed_walker *walker,
							     struct thread *thread,
							     const struct ts_timed_record *record)
{
	const struct ts_timed_frame *frames = thread->stack.data;
	size_t catcher = thread->stack.size;
	bool may_stand_in = !walker->cut.has_no_stand_ins;
	for (; catcher && is_unwound(walker, &frames[catcher - 1]); catcher--)
		if (!may_stand_in && thread->stack.size - catcher > MAX_SUSPECTS)
			return NULL;
	bool has_stand_in = catcher && is_stand_in(walker, frames[catcher - 1].function);
	if (catcher - has_stand_in == thread->stack.size)
		return NULL;
	size_t caller =
		thread->stack.size - catcher > MAX_SUSPECTS
			? UNKNOWN_CALLER
			: find_caller(walker, thread, catcher - has_stand_in, record->function);
	bool is_known = caller != UNKNOWN_CALLER;
	if (!is_known && !may_stand_in)
		return NULL;
	size_t first_suspect = has_stand_in ? frames[catcher - 1].argument : thread->suspects.size;
	struct ts_timed_record now = { .ticks = record->ticks,
				       .thread = record->thread,
				       .function = TS_NOT_FOUND };
	struct ts_error *err = NULL;
	while (!err && thread->stack.size > (is_known ? caller : catcher)) {
		if (!is_known && !add_suspect(&thread->suspects, first_suspect,
					      ts_vector_last(&thread->stack)->function))
			return &ts_enomem;
		err = end_call(walker, thread, &now);
	}
	walker->timed->faults.unknown_callers += !is_known;
	if (err || is_known || has_stand_in)
		return err;
	now.function = walker->timed->callers.unknown;
	if (!(err = enter(walker, thread, &now, walker->ordinal - 1)))
		ts_vector_last(&thread->stack)->argument = first_suspect;
	return err;
}

/* The first walk meets threads as the reader numbers them. */
static bool make_room(struct ts_timed_walker *walker)
{
	struct thread fresh = { .base = selects_calls(&walker->cut) ? NO_SELECTION : 0 };
	while (walker->threads.size < walker->timed->threads.size)
		if (!thread_vector_append(&walker->threads, fresh))
			return false;
	return true;
}

static bool cuts_calls(const struct ts_timed_cut *cut)
{
	return selects_calls(cut) || cut->min_ticks || cut->from || cut->to != UINT64_MAX;
}

/* Flattened, because it runs once a record. */
__attribute__((flatten)) struct ts_error *ts_timed_yield(struct ts_timed_walker *walker,
							 const struct ts_timed_record *record)
{
	walker->ordinal += 2;
	if (walker->cut.threads && !walker->cut.threads[record->thread])
		return NULL;
	if (!walker->needs_pairs)
		return show_record(walker, record);
	if (record->is_repeat) {
		walker->timed->faults.repeated_records++;
		return cuts_calls(&walker->cut) ? NULL : show_record(walker, record);
	}
	if (!make_room(walker))
		return &ts_enomem;
	struct thread *thread = &walker->threads.data[record->thread];
	walker->timed->faults.steps_back += record->ticks < thread->ticks;
	thread->ticks = record->ticks;
	struct ts_error *err = show_held_back(walker, thread, record);
	if (err)
		return err;
	if (record->kind == TS_RECORD_ENTER || record->kind == TS_RECORD_ENTER_WITH_ARGUMENT) {
		if (walker->timed->callers.is_in_use)
			err = place_call(walker, thread, record);
		return err ? err : enter(walker, thread, record, walker->ordinal);
	}
	if (record->kind == TS_RECORD_EXIT || record->kind == TS_RECORD_TAIL_EXIT)
		return leave(walker, thread, record);
	return show_loose(walker, thread, record);
}

struct ts_error *ts_timed_walk(const struct ts_trace *trace, struct ts_timed_cut cut,
			       const struct ts_timed_visitor *visitor, void *context)
{
	struct ts_timed_trace *timed = trace->timed;
	struct ts_timed_walker walker = {
		.timed = timed, .cut = cut, .visitor = visitor, .context = context
	};
	walker.needs_pairs = !visitor->record || !timed->is_checked || visitor->enter ||
			     visitor->exit || cuts_calls(&cut);
	struct ts_error *err = timed->read(trace->state, &walker);
	timed->faults.open_calls = walker.open_total;
	ts_vector_for_each (thread, &walker.threads) {
		if (!err && !note_exitless(&walker, thread, 0, &timed->callers.open))
			err = &ts_enomem;
		frame_vector_deinit(&thread->stack);
		ts_u32_vector_deinit(&thread->suspects);
	}
	thread_vector_deinit(&walker.threads);
	ts_pair_set_deinit(&walker.open_numbers);
	ts_u32_vector_deinit(&walker.open_counts);
	return err;
}
