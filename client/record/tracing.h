/** @file
 * The tracer (client/tracer/), as `tracesymc record` starts and stops it. */
#ifndef TS_RECORD_TRACING_H
#define TS_RECORD_TRACING_H

#include "client/record/program.h"
#include "client/record/recording.h"

/** Have a tracer wait for @p program. Where there can be none, the recording's losses say so. */
ts_must_check struct ts_error *ts_start_tracer(struct ts_recording *recording,
					       struct ts_program *program);
/** In the process that is about to become @p program: return once its tracer, if any, is ready. */
void ts_await_tracer(const struct ts_program *program);
/** Return once no process can hit a breakpoint. */
ts_must_check struct ts_error *ts_stop_tracer(struct ts_recording *recording,
					      struct ts_program *program);

#endif
