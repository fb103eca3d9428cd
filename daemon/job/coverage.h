/** @file
 * Tells which binaries a profile lacks, by how much they matter. A process maps many files, and
 * most have no sample. */
#ifndef TS_COVERAGE_H
#define TS_COVERAGE_H

#include "daemon/job/trace_job.h"

/** Once the @p sites are named: note the modules' shares in their bindings, and warn of those that
 * have frames and lack a binary, names or lines, the heaviest first. */
ts_must_check struct ts_error *ts_report_coverage(const struct ts_trace_job *job,
						  const struct ts_job_trace *input,
						  const struct ts_sites *sites);

/** Once both traces of a comparison are named: an error if @p input lacks names that a verdict
 * needs. Without them functions are lumped together, or seem new in the @p other. */
ts_must_check struct ts_error *ts_check_names_for_verdict(const struct ts_job_trace *input,
							  const struct ts_sites *sites,
							  const struct ts_job_trace *other);

#endif
