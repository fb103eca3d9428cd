/** @file
 * Answers the frames of a crash log from the binaries that its modules are bound to. */
#ifndef TS_LOG_ANSWERS_H
#define TS_LOG_ANSWERS_H

#include "daemon/job/naming.h"

/** ts_name_trace() for a log. Its distinct misses are counted, but its frames are only named as it
 * is read, so that memory does not follow their number. */
ts_must_check struct ts_error *ts_name_log(struct ts_trace_job *job,
					   const struct ts_job_trace *input,
					   struct ts_resolution resolution,
					   struct ts_named_trace *ret);
/** Accepts NULL. */
void ts_log_answers_destroy(struct ts_log_answers *answers);

#endif
