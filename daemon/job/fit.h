/** @file
 * Tells whether a log without build-ids was recorded from other binaries than those given. Any
 * address in a large binary has some name, so such a log would otherwise get wrong ones. */
#ifndef TS_FIT_H
#define TS_FIT_H

#include "daemon/job/trace_job.h"

/** Judge each module that has no build-id and whose locations are offsets, by its resolved
 * @p sites; with @p doubts_addresses, those with link-time addresses too. A plain misfit is
 * TS_ERROR_MISMATCH, and a doubt is a warning. */
ts_must_check struct ts_error *ts_check_fit(const struct ts_job_trace *input,
					    const struct ts_sites *sites, bool doubts_addresses,
					    struct ts_warnings *warnings);

#endif
