/** @file
 * The user's options, as a cut of a profile's samples. */
#ifndef TS_SAMPLE_CUT_H
#define TS_SAMPLE_CUT_H

#include "daemon/job/options.h"
#include "daemon/trace/trace.h"

/** Zeroed, it keeps all. Its strings belong to the options. */
struct ts_sample_choice {
	struct ts_string_vector processes, threads;
	uint64_t from, to;
	bool has_end;
};

/** Ask for `process`, `thread`, `from` and `to`. Faults are left for ts_options_finish(). */
void ts_sample_choice_read(struct ts_sample_choice *choice, struct ts_options *options);
void ts_sample_choice_deinit(struct ts_sample_choice *choice);
void ts_sample_choice_hash(const struct ts_sample_choice *choice, struct ts_hasher *hasher);

/** Set the trace's cut. It is an error to ask for what the trace does not record. */
ts_must_check struct ts_error *ts_cut_samples(const struct ts_sample_choice *choice,
					      struct ts_trace *trace);

#endif
