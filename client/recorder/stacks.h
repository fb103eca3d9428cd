/** @file
 * Tells apart the stacks that calls run on: each thread's own, and those of coroutines, which may
 * move between threads. Each has its own open calls, and is a thread of its own in the trace.
 *
 * The bounds of a thread's stack and of one from makecontext() are known. Any other reaches from
 * its outermost call to a little below its innermost, and a call beyond that starts a new one. So a
 * wrong guess costs a call its caller, and does not give it a wrong one. */
#ifndef TS_RECORDER_STACKS_H
#define TS_RECORDER_STACKS_H

#include "client/recorder/open_calls.h"

struct ts_call_stack {
	struct ts_open_call *calls; /* Room for the recording's `max_depth`. */
	uint32_t depth;
	uint32_t unrecorded_depth; /* Open calls past the limit. */
	struct ts_calls_block *block;
	uint32_t pid;	 /* 0 until its first call. */
	uint32_t number; /* Of a coroutine's, from 1. */

	uintptr_t low, high; /* `low` is 0 if it is not known. */
	uintptr_t listed;    /* From here up to `high`, the addresses lead to it. */
};

/** The one that the thread ran on last. NULL before its first call. */
extern ts_internal ts_thread_local struct ts_call_stack *ts_current_stack;

/** Once, in the thread that loads the library. */
void ts_stacks_init(void);
/** The slow half of ts_stack_at(). */
struct ts_call_stack *ts_find_stack(uintptr_t pointer, uintptr_t frame_top, bool creates);

/** The stack of the frame from @p pointer up to @p frame_top, which becomes the current one. NULL
 * if it has had no call and not @p creates, or is noted as a loss. */
static inline struct ts_call_stack *ts_stack_at(const char *pointer, const char *frame_top,
						bool creates)
{
	struct ts_call_stack *stack = ts_current_stack;
	if (stack && stack->low && (uintptr_t)pointer - stack->low < stack->high - stack->low)
		return stack;
	return ts_find_stack((uintptr_t)pointer, (uintptr_t)frame_top, creates);
}

/** The thread is about to go on at @p to, perhaps on another stack. @p fresh is that stack if it is
 * new from makecontext(), and otherwise NULL. Returns as ts_stack_at() does for @p to. */
struct ts_call_stack *ts_switch_stack(const char *from, const char *to, const stack_t *fresh);

#endif
