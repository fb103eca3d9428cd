/** @file
 * The program's signals, kept as they would be without a tracer. When a breakpoint or a guard
 * raises a signal that is blocked or ignored, the kernel unblocks it and forgets its handler,
 * before the tracer hears of it. So the tracer follows every mask and handler, to put them back. */
#ifndef TS_TRACER_SIGNALS_H
#define TS_TRACER_SIGNALS_H

#include "client/tracer/space.h"

/** As the kernel takes it. */
struct ts_action {
	uint64_t handler, flags, restorer, mask;
};

/** The handlers that some threads share. */
struct ts_actions {
	unsigned users;
	struct ts_action of[NSIG];
};

/** Those of a program that has just started. NULL if memory ran out, as below. */
struct ts_actions *ts_actions_create(const struct ts_task *task);
/** Those of a child that was made with these flags of clone(). */
struct ts_actions *ts_actions_inherit(struct ts_actions *parent, uint64_t flags);
/** Accepts NULL. */
void ts_actions_leave(struct ts_actions *actions);

/** The mask of those that have no effect. */
uint64_t ts_ignored_signals(const struct ts_actions *actions);

/** The thread is entering rt_sigaction(). */
void ts_signals_note_action(struct ts_task *task);
/** It has stopped for the program's own signal @p number, which it will get. */
void ts_signals_note_delivery(struct ts_task *task, int number);
/** It has stopped for the signal @p number, which is our doing. */
void ts_signals_repair(struct ts_tasks *tasks, struct ts_task *task, int number);
/** It has stopped for the program's own SIGTRAP. Whether the program ignores that, so that it must
 * not get it: another thread's breakpoint may have reset the action. */
bool ts_signals_drop_ignored_trap(struct ts_tasks *tasks, struct ts_task *task);
/** It has stopped for the program's own signal @p number. If another thread could cost that its
 * handler, this pauses the others, puts the handler back, and returns true. They must then stay
 * paused until the thread has taken the signal. */
bool ts_signals_secure_handler(struct ts_tasks *tasks, struct ts_task *task, int number);
/** Whether it has hit a breakpoint or a guard, and has stopped for something else first. */
bool ts_signals_has_pending_fault(const struct ts_task *task);

#endif
