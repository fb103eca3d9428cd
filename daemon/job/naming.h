/** @file
 * The one step between a trace whose modules are bound and its reports: verify the binaries, and
 * name the locations. */
#ifndef TS_NAMING_H
#define TS_NAMING_H

#include "daemon/job/trace_job.h"

struct ts_resolution {
	unsigned flags; /* Of ts_index_lookup(). */
	bool inlines;	/* Otherwise a location has only its outermost frame. */
	bool lines;	/* Otherwise frames have no file. */
	size_t value;	/* Of a profile, whose samples under other values are not named. */
};

/** Fill the zeroed @p ret for writers that take @p form, and count the misses in the job's reply.
 * Excluded modules get no frames and are not counted. A binary of another build is an error, but
 * for a log. @p ret borrows from the job. Deinitialize it whatever the outcome. */
ts_must_check struct ts_error *ts_name_trace(struct ts_trace_job *job,
					     const struct ts_job_trace *input, enum ts_form form,
					     struct ts_resolution resolution,
					     struct ts_named_trace *ret);
/** Also frees the lists of its cut. */
void ts_named_trace_deinit(struct ts_named_trace *named);

#endif
