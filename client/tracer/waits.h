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

#endif
