/** @file
 * Verifies that a binary is the build that a trace came from, where no build-id proves it. Nearly
 * every address of a binary has some name, so another build would give wrong ones.
 *
 * Each function sets the `verification` of the trace's bindings, and warns of those that stay
 * unverified. The right build must never be refused, so whatever a known writer can produce from it
 * is at most a doubt. See docs/verification.md. */
#ifndef TS_VERIFY_H
#define TS_VERIFY_H

#include "daemon/job/log_symbols.h"
#include "daemon/job/trace_job.h"

/** For a trace of calls, by its resolved @p sites. Another build is TS_ERROR_MISMATCH. */
ts_must_check struct ts_error *ts_verify_calls(const struct ts_trace_job *job,
					       const struct ts_job_trace *input,
					       const struct ts_sites *sites);

/** For a profile, by the @p sites of its samples that have @p value. As for a crash log, another
 * build is only a warning and TS_MISMATCH, unless the job fails on missing binaries. */
ts_must_check struct ts_error *ts_verify_samples(const struct ts_trace_job *job,
						 const struct ts_job_trace *input,
						 const struct ts_sites *sites, size_t value);

/** For an XRay log. Another build, or another map, is TS_ERROR_MISMATCH. */
ts_must_check struct ts_error *ts_verify_xray(const struct ts_trace_job *job,
					      const struct ts_job_trace *input);

/** For a crash log, which is worth reading even without one module's names. So another build is
 * only a warning and TS_MISMATCH, unless the job fails on missing binaries. @p mismatches holds
 * those of the earlier pieces of a pipe, and is brought up to date. */
ts_must_check struct ts_error *ts_verify_log(const struct ts_trace_job *job,
					     const struct ts_job_trace *input,
					     struct ts_log_symbols *symbols,
					     struct ts_log_mismatches *mismatches);

#endif
