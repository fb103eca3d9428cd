/** @file
 * Ends work whose client has hung up. A thread says once for whom it works; ts_read_at(), the waits
 * and the long loops then check, much as a system call notices a signal. */
#ifndef TS_CANCEL_H
#define TS_CANCEL_H

#include "common/error.h"

/** Used by one thread at a time. A zeroed one is never cancelled. */
struct ts_cancel {
	int socket;
	short events;
	int64_t next_poll;
	bool is_cancelled;
};

/** Watch the client at the other end of @p socket, which is borrowed. */
void ts_cancel_init(struct ts_cancel *cancel, int socket, bool is_tcp);

/** Make @p cancel the calling thread's, and return the one that was. */
struct ts_cancel *ts_cancel_enter(struct ts_cancel *cancel);
void ts_cancel_restore(struct ts_cancel **outer);

/** The calling thread works for the client of @p cancel until the end of the scope. */
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration.
#define TS_CANCEL_SCOPE(cancel)                                                                    \
	__attribute__((unused)) ts_cleanup(ts_cancel_restore) struct ts_cancel *outer_cancel_ =    \
		ts_cancel_enter(cancel)
// NOLINTEND(bugprone-macro-parentheses)

/** Whether the calling thread's client has gone. It is cheap enough for an inner loop. */
bool ts_is_cancelled(void);
/** The same, as an error. */
ts_must_check struct ts_error *ts_cancel_check(void);
/** When a wait that ends at @p deadline should wake to check. */
int64_t ts_cancel_wake_time(int64_t deadline);

#endif
