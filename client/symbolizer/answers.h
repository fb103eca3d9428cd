/** @file
 * Gets every question a reply, in order and in bounded time, whatever the daemon or the file does.
 * Questions in a row about one module share one request. What cannot be answered gets the reply of
 * a miss, and its cause is said once on stderr. */
#ifndef TS_SYMBOLIZER_ANSWERS_H
#define TS_SYMBOLIZER_ANSWERS_H

#include "client/jobs/styles.h"

struct ts_answers;

/** @p replies is borrowed, and its client is open. @p timeout bounds the wait for an index. */
ts_must_check struct ts_error *ts_answers_create(struct ts_replies *replies, int64_t timeout,
						 struct ts_answers **ret);
/** Accepts NULL. */
void ts_answers_destroy(struct ts_answers *answers);
TS_DEFINE_CLEANUP(struct ts_answers *, ts_answers_destroy)

/* These fail only for lack of memory. */

ts_must_check struct ts_error *ts_answers_ask(struct ts_answers *answers,
					      const struct ts_question *question);
/** Say now that the module of @p question cannot be read, and not when it is asked about. */
ts_must_check struct ts_error *ts_answers_report(struct ts_answers *answers,
						 const struct ts_question *question,
						 const char *reason);
/** Add all replies that are still owed. */
ts_must_check struct ts_error *ts_answers_collect(struct ts_answers *answers);

/** Why no symbolizer could read the file at @p path, in LLVM's words; or NULL. */
const char *ts_unreadable_reason(const char *path);

#endif
