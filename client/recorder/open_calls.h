/** @file
 * Which of a thread's open calls are still running. longjmp(), and with Clang an exception, leaves
 * functions without a call to the exit hook. jumps.c does not see every such jump, so each entry
 * checks the open calls against the real stack. */
#ifndef TS_RECORDER_OPEN_CALLS_H
#define TS_RECORDER_OPEN_CALLS_H

#include "client/recorder/shared.h"

/** An inlined function has the call site and the frame of the function that it is part of. */
struct ts_open_call {
	const char *stack; /* The stack pointer at its call to the hook. */
	const char *function;
	const char *call_site; /* Where it returns to. */
	const char *hook_site; /* Where the hook returned to. */
	const char *frame_top;
	uint64_t place; /* As a struct ts_timed_slot has it. */
	/* If it was open at a `catch` in its frame, or at the exec of a child of vfork(): an empty
	 * slot from then, and the time. */
	void *ending;
	uint64_t caught_at;
};

enum {
	/* The most of a frame that is searched for its return address. */
	TS_MAX_SEARCHED_WORDS = 8192
};

/** Stack pointers do not say who called whom: frames differ in size, and GCC leaves the arguments
 * of one call on the stack during the next. The tops of frames do, where x86 keeps the return
 * address. An old copy of that ends the search too low, but never below the stack pointer. */
static inline const char *ts_find_frame_top(const struct ts_open_call *call)
{
	const char *const *word = (const void *)call->stack;
#if defined(__x86_64__) || defined(__i386__)
	for (size_t i = 0; i < TS_MAX_SEARCHED_WORDS && *word != call->call_site; i++)
		word++;
#endif
	return (const char *)word;
}

/** On the one that the thread was last seen to use. */
bool ts_is_on_signal_stack(uintptr_t pointer);
/** It asks the kernel. */
bool ts_runs_on_signal_stack(void);

/** The usual case of ts_place_call(): its frame lies right below that of @p last. */
static inline bool ts_is_plain_callee(const struct ts_open_call *last,
				      const struct ts_open_call *entered)
{
	enum {
		NEAR = 256
	};
	return (uintptr_t)last->stack - (uintptr_t)entered->frame_top - 1 < NEAR &&
	       last->call_site != entered->call_site;
}

/** How many of the @p count @p calls, outermost first, enclose @p entered. If it is inlined, it
 * gets their `frame_top`. */
uint32_t ts_place_call(const struct ts_open_call *calls, uint32_t count,
		       struct ts_open_call *entered);

#endif
