/** @file
 * Timed calls. A reader yields records of entries and exits; the walk pairs them into calls, and
 * cuts the trace down to some of them. Memory follows the number of threads, functions and open
 * calls, and not the number of records. One thread walks a trace at a time.
 *
 * Each thread comes in its own order of time; threads alternate in runs. An exit ends the nearest
 * open call of its function, and at the same time the calls above that one, which an exception
 * unwound. An exit without such a call ends nothing. A call that is open at the end never exits.
 * A set of calls, for `slower_than` or after exceptions, takes two bits for each record. */
#ifndef TS_TIMED_H
#define TS_TIMED_H

#include "daemon/trace/trace.h"

enum {
	TS_MAX_TIMED_FUNCTIONS = 10000000
};

/** The first four have their numbers in an XRay log. */
enum ts_record_kind {
	TS_RECORD_ENTER,
	TS_RECORD_EXIT,
	TS_RECORD_TAIL_EXIT,
	TS_RECORD_ENTER_WITH_ARGUMENT,
	TS_RECORD_CUSTOM_EVENT,
	TS_RECORD_TYPED_EVENT,
};

/** As the YAML form of an XRay log has them. NULL ends the list. */
extern const char *const ts_record_kind_names[];

/** What it points to is valid during the call that gets it. */
struct ts_timed_record {
	uint64_t ticks;
	enum ts_record_kind kind;
	uint32_t thread;   /* Its number in the log's `threads`. */
	uint32_t function; /* Its number in the log's `functions`. An event has none. */
	uint16_t cpu;
	uint16_t event_type;
	bool is_repeat; /* A fork wrote it a second time, so it belongs to no call. */
	const uint64_t *arguments;
	size_t argument_count;
	struct ts_text payload; /* Of an event. */
};

struct ts_timed_thread {
	uint32_t pid, tid;
};
TS_DEFINE_VECTOR(ts_timed_thread_vector, struct ts_timed_thread)

struct ts_timed_function {
	int32_t id;
	unsigned kinds; /* 1 << kind, for each kind of record that it has. */
	/** As in an event. TS_NO_MODULE is the stand-in for a caller that is not known. */
	uint32_t module;
	uint64_t location;
	bool may_be_unwound_or_catch;
};
TS_DEFINE_VECTOR(ts_timed_function_vector, struct ts_timed_function)

/** Calls, by the ordinals of their frames. A zeroed one is empty. */
struct ts_call_set {
	struct ts_u64_vector words;
};

ts_must_check bool ts_call_set_add(struct ts_call_set *set, uint64_t ordinal);

static inline bool ts_call_set_has(const struct ts_call_set *set, uint64_t ordinal)
{
	return ordinal / 64 < set->words.size &&
	       (set->words.data[ordinal / 64] >> ordinal % 64 & 1);
}

/** A call that seems to come from an unwound one may come from any of the unwound calls around it,
 * or from the one that caught the exception. */
struct ts_timed_callers {
	struct ts_call_set unwound, open; /* As the first walk finds them. */
	struct ts_pair_set direct_calls;  /* By the numbers of caller and callee, from the code. */
	bool is_in_use;
	uint32_t unknown; /* The stand-in's number. */
};

struct ts_timed_walker;

struct ts_timed_trace {
	uint64_t ticks_per_second; /* May be 0. */
	/* Of an XRay log's header, for the writers of its records. */
	uint16_t version;
	uint16_t type; /* 0: basic, 1: FDR. */
	bool constant_tsc, nonstop_tsc;

	/* In order of first appearance. */
	struct ts_timed_thread_vector threads;
	struct ts_timed_function_vector functions;
	uint64_t record_count;
	uint64_t first_ticks, last_ticks; /* The least and the greatest; 0 if there is none. */

	struct ts_timed_callers callers;

	/* The rest is for the reader. */
	bool may_lack_exits; /* It logs nothing when an exception leaves a call. */
	/** Pass each record to ts_timed_yield(). @p state is the trace's. */
	struct ts_error *(*read)(void *state, struct ts_timed_walker *walker);
	/** As the first walk counts them. */
	struct ts_timed_faults {
		uint64_t unmatched_exits, unwound_calls, open_calls, steps_back, repeated_records;
		uint64_t unknown_callers;
	} faults;
	struct ts_pair_set thread_numbers, function_numbers;
	struct ts_u32_vector small_function_numbers; /* By id, plus one: spares most a hash. */
	bool is_checked;			     /* The first walk is over. */
};

/** The calls to keep. A kept call keeps its true times, even outside the window. */
struct ts_timed_cut {
	const bool *threads;   /* By number. NULL: all. */
	const bool *functions; /* By number: calls of these, and all that they call. NULL: all. */
	struct ts_call_set
		slow_calls; /* With `is_slow_only`, of those functions only these calls. */
	bool is_slow_only;
	/** For reports without stacks: a call whose caller is not known stays where it was logged.
	 */
	bool has_no_stand_ins;
	uint64_t from, to;  /* Calls that overlap these ticks. */
	uint64_t min_ticks; /* Calls that last this long. Above 0, events are dropped. */
};

#define TS_UNCUT ((struct ts_timed_cut){ .to = UINT64_MAX })

struct ts_timed_frame {
	uint64_t entered;
	uint64_t ordinal;      /* It rises from entry to entry, and is the same in every walk. */
	uint64_t callee_ticks; /* In the calls that it made, kept or not. */
	uint64_t argument;     /* The first. */
	uint32_t function;
	uint32_t mark; /* The visitor's to set on entry. */
	uint16_t cpu;
	uint8_t kind; /* Of its entry, whose argument a cut log may have lost. */
	bool has_argument;
};

/** Whether the cut keeps the call for its own sake, and with it all that it calls. */
static inline bool ts_timed_cut_selects(const struct ts_timed_cut *cut,
					const struct ts_timed_frame *frame)
{
	return (!cut->functions || cut->functions[frame->function]) &&
	       (!cut->is_slow_only || ts_call_set_has(&cut->slow_calls, frame->ordinal));
}

/** Whether a call that lasts until @p now, at least, passes the cut by time. */
static inline bool ts_timed_cut_spans(const struct ts_timed_cut *cut,
				      const struct ts_timed_frame *frame, uint64_t now)
{
	return frame->entered <= cut->to && now >= cut->from &&
	       (!cut->min_ticks ||
		(now >= frame->entered && now - frame->entered >= cut->min_ticks));
}

struct ts_timed_call {
	uint32_t thread;
	/** The kept calls that are open, outermost first. This call is the last. */
	struct ts_timed_frame *stack;
	size_t depth;
	/* On exit, and 0 on entry: */
	uint64_t exited, ticks, self_ticks;
};

/** Any member may be NULL. */
struct ts_timed_visitor {
	/** The kept records as they were logged: uncut, that is every one, paired or not. */
	struct ts_error *(*record)(void *context, const struct ts_timed_record *record);
	/** Comes right after `record` for the entry. */
	struct ts_error *(*enter)(void *context, const struct ts_timed_call *call);
	struct ts_error *(*exit)(void *context, const struct ts_timed_call *call);
};

ts_must_check struct ts_error *ts_timed_walk(const struct ts_trace *trace, struct ts_timed_cut cut,
					     const struct ts_timed_visitor *visitor, void *context);

/** Let later walks place calls by `callers`, and count in `faults` those that they cannot. */
ts_must_check struct ts_error *ts_timed_use_callers(struct ts_trace *trace);

/* For readers. */

/** Make @p timed the form of @p trace and walk it for the first time. Functions are in its first
 * module, at their ids, unless the reader says otherwise. The values of its stacks are `calls` and,
 * as the main one, `time`. */
ts_must_check struct ts_error *ts_timed_open(struct ts_trace *trace, struct ts_timed_trace *timed);
void ts_timed_deinit(struct ts_timed_trace *timed);
/** The `read` of a struct ts_reader: folds the calls into weighted stacks. */
ts_must_check struct ts_error *ts_timed_read_events(const struct ts_trace *trace,
						    struct ts_event_sink *sink);

ts_must_check struct ts_error *ts_timed_yield(struct ts_timed_walker *walker,
					      const struct ts_timed_record *record);
ts_must_check struct ts_error *ts_timed_number_thread(struct ts_timed_trace *timed, uint32_t pid,
						      uint32_t tid, uint32_t *ret);
ts_must_check struct ts_error *ts_timed_number_by_hash(struct ts_timed_trace *timed, int32_t id,
						       uint32_t *ret);

ts_must_check static inline struct ts_error *ts_timed_number_function(struct ts_timed_trace *timed,
								      int32_t id, uint32_t *ret)
{
	const struct ts_u32_vector *small = &timed->small_function_numbers;
	if ((uint32_t)id >= small->size || !small->data[id])
		return ts_timed_number_by_hash(timed, id, ret);
	*ret = small->data[id] - 1;
	return NULL;
}

#endif
