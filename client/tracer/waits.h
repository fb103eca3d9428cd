/** @file
 * Calls such as epoll_wait() fail with EINTR whenever the thread is woken. A tracer wakes threads,
 * and under a tracer so does a signal that is ignored. Such a call is therefore made again, unless
 * a handler runs. The kernel does that itself for all other calls. */
#ifndef TS_TRACER_WAITS_H
#define TS_TRACER_WAITS_H

#include "client/tracer/space.h"

bool ts_is_fragile_wait(long syscall);
/** The thread is entering a call. */
void ts_note_wait(struct ts_task *task);
/** Its call has ended with EINTR. */
void ts_resume_wait(struct ts_task *task);

/** A transfer that is woken returns what it has done so far, and cannot be made again. So as the
 * thread goes into one, block the signals that it ignores. It must stay traced until it is out. */
void ts_shield_transfer(struct ts_task *task);
/** Whether it is in one that may be blocked half done. */
bool ts_is_in_transfer(const struct ts_task *task);
/** At the end of any call. */
void ts_end_shield(struct ts_task *task);

#endif
