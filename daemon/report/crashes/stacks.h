/** @file
 * The stacks of a named trace that are crashes. */
#ifndef TS_CRASH_STACKS_H
#define TS_CRASH_STACKS_H

#include "daemon/report/crashes/signature.h"
#include "daemon/report/report.h"

typedef struct ts_error *ts_crash_consumer(void *context, const struct ts_crash_stack *crash,
					   const struct ts_signature *signature);

/** @p input is a log, or has threads. @p builds has a number in the signer's `strings` for each of
 * its modules. */
ts_must_check struct ts_error *ts_find_crashes(const struct ts_named_trace *input,
					       const uint32_t *builds, struct ts_signer *signer,
					       ts_crash_consumer *consume, void *context);

#endif
