/** @file
 * What the files of the reader of perf.data share. It walks the records once for all that is no
 * sample, and then again for each use of the samples, none of which it keeps. See docs/perf.md. */
#ifndef TS_PERF_RECORDING_H
#define TS_PERF_RECORDING_H

#include "daemon/trace/perf/events.h"
#include "daemon/trace/perf/processes.h"
#include "daemon/trace/perf/values.h"
#include "daemon/trace/saved_stacks.h"

struct ts_perf_recording {
	struct ts_perf_file file;
	struct ts_perf_events events;
	struct ts_perf_files files;
	struct ts_perf_processes *processes;
	bool has_times;
	bool is_other_machine; /* It names one that is neither x86-64 nor AArch64. */

	struct ts_perf_values values;
	struct ts_sample_frame unknown; /* For an address at which nothing was mapped. */
};

/** Fill in all that comes before the blank line above, for a recording that is zeroed. */
ts_must_check struct ts_error *ts_perf_read_metadata(struct ts_perf_recording *recording,
						     struct ts_trace *trace);

/** Make the request to unwind @p sample, without its mappings. False if it has no saved stack, or
 * is from another machine. */
bool ts_perf_unwind_request(const struct ts_perf_recording *recording,
			    const struct ts_perf_sample *sample, struct ts_unwind_request *ret);

/** Finds the code that unwinding may meet, so that only its binaries are asked for. A zeroed one is
 * ready. */
struct ts_perf_stack_scanner {
	uint64_t version; /* Of the space that `may_hit` is for. */
	bool has_unused;
	bool may_hit[8192]; /* By a hash of the address: whether code that is not used yet is there.
			     */
};

/** Use all code in @p space that a register or a word of the stack points at. */
ts_must_check struct ts_error *ts_perf_scan_stack(struct ts_perf_stack_scanner *scanner,
						  struct ts_trace *trace,
						  const struct ts_perf_space *space,
						  const struct ts_perf_sample *sample);

#endif
