/** @file
 * Which of a thread's open calls are still running. longjmp(), and with Clang an exception, leaves
 * functions without a call to the exit hook, so each entry checks them against the real stack. */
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
};

/** Set the `frame_top` of @p entered, and return how many of the @p count @p calls, outermost
 * first, enclose it. */
uint32_t ts_place_call(const struct ts_open_call *calls, uint32_t count,
		       struct ts_open_call *entered);

#endif
