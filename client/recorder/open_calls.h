/** @file
 * Which of a thread's open calls are still running. longjmp(), and with Clang an exception, leaves
 * functions without a call to the exit hook, so each entry checks them against the real stack. */
#ifndef TS_RECORDER_OPEN_CALLS_H
#define TS_RECORDER_OPEN_CALLS_H

#include "client/recorder/shared.h"

/** An inlined function has the call site and the stack of the function that it is part of. */
struct ts_open_call {
	const char *stack; /* The stack pointer at its call to the hook. */
	const char *function;
	const char *call_site; /* Where it returns to. */
	const char *hook_site; /* Where the hook returned to. */
};

/** How many of the @p count @p calls, outermost first, enclose @p entered. */
uint32_t ts_count_running(const struct ts_open_call *calls, uint32_t count,
			  const struct ts_open_call *entered);

#endif
