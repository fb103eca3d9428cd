/** @file
 * An XRay log has no record of an exception, so the calls after a `catch` seem to come from the
 * functions that it unwound. The program's code can often tell who made them. */
#ifndef TS_XRAY_CALLERS_H
#define TS_XRAY_CALLERS_H

#include "daemon/job/trace_job.h"

/** From now on, each walk of the trace puts such a call under its caller, or else under the
 * stand-in `??`, of which this warns. It does nothing for a trace that has every exit. */
ts_must_check struct ts_error *ts_find_callers(const struct ts_trace_job *job,
					       const struct ts_job_trace *input);

#endif
