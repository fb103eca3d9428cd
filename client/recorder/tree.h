/** @file
 * Call trees and timed calls. Each stack keeps its open calls, and writes to blocks of its own. */
#ifndef TS_RECORDER_TREE_H
#define TS_RECORDER_TREE_H

#include "client/recorder/modules.h"
#include "client/recorder/stacks.h"

/** Set the first four members of @p entered. @p argument may be NULL. */
void ts_tree_enter(const struct ts_loaded_module *module, struct ts_open_call *entered,
		   const uint64_t *argument);
/** @p pointer is the stack pointer. @p tag is TS_TIMED_EXIT or TS_TIMED_TAIL_EXIT. */
void ts_tree_exit(const void *function, const char *pointer, enum ts_timed_tag tag);
void ts_tree_event(const char *pointer, enum ts_timed_tag tag, uint16_t type, const char *payload,
		   size_t size);

/** How the program comes back to a frame without returning to it. */
enum ts_resumption {
	TS_RESUMED,
	/** A function that calls setjmp() is never inlined, so what is inlined in it has ended. */
	TS_JUMPED,
	/** What is inlined there has ended if it turns out to have no exit. */
	TS_CAUGHT,
};

/** End the calls below the frame whose stack pointer is @p pointer. @p stack may be NULL. */
void ts_tree_resume(struct ts_call_stack *stack, const char *pointer, enum ts_resumption how);
/** End all of its calls. */
void ts_tree_end(struct ts_call_stack *stack);

struct ts_exec_note {
	struct ts_call_stack *stack;
	struct ts_timed_slot *slot;
	uint64_t time;
};

/** The thread's timed calls end now, unless the exec fails and ts_tree_after_exec() follows. */
struct ts_exec_note ts_tree_before_exec(void);
void ts_tree_after_exec(const struct ts_exec_note *note);

#endif
