/** @file
 * The part of a reply that the output has not taken yet. A daemon does not wait long for a reader,
 * and a pager may wait for days. So a thread of its own writes the output, and what that cannot
 * keep up with goes to a temporary file. */
#ifndef TS_BACKLOG_H
#define TS_BACKLOG_H

#include "common/buffer.h"

struct ts_backlog;

/** Called by the backlog's thread, with the bytes in their order. */
typedef struct ts_error *ts_backlog_writer(void *context, struct ts_text bytes);

ts_must_check struct ts_error *ts_backlog_create(ts_backlog_writer *write, void *context,
						 struct ts_backlog **ret);
/** Waits for the writer only if the file has no room. False once the writer has failed. */
bool ts_backlog_add(struct ts_backlog *backlog, struct ts_text bytes);
/** Wait until all is written, free @p backlog, and return the writer's error. Accepts NULL. */
ts_must_check struct ts_error *ts_backlog_finish(struct ts_backlog *backlog);

#endif
