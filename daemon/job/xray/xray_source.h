/** @file
 * Prepares an XRay log for the reports: names its functions, checks that the map fits it, and turns
 * the user's options into a cut. */
#ifndef TS_JOB_XRAY_SOURCE_H
#define TS_JOB_XRAY_SOURCE_H

#include "daemon/job/xray/xray_ids.h"
#include "daemon/report/xray/source.h"

struct ts_xray_thread_choice {
	const char *text;
	uint64_t pid, tid;
	bool has_pid;
};
TS_DEFINE_VECTOR(ts_xray_thread_choice_vector, struct ts_xray_thread_choice)

/** The options that every format takes. Times are in nanoseconds, and negative if not given. */
struct ts_xray_options {
	struct ts_xray_thread_choice_vector threads;
	struct ts_patterns *functions;
	int64_t from, to, min_duration;
	uint64_t ticks_per_second; /* 0: the log's. */
	bool demangle;
};

/** Faults are left for ts_options_finish(). */
void ts_xray_options_init(struct ts_xray_options *xray, struct ts_options *options);
void ts_xray_options_deinit(struct ts_xray_options *xray);

/** A source, and the memory behind it. It borrows from the job and the names. A zeroed one may be
 * deinitialized. */
struct ts_xray_input {
	struct ts_xray_source source;
	struct ts_frame *functions;
	char (*stand_ins)[24]; /* For the names that are not known. */
	bool *kept_threads, *kept_functions;
};

/** Counts the functions without a name in the job's reply, and adds its warnings there.
 * Deinitialize @p input whatever the outcome. */
ts_must_check struct ts_error *ts_xray_input_init(struct ts_xray_input *input,
						  struct ts_trace_job *job,
						  const struct ts_job_trace *trace,
						  struct ts_xray_names names,
						  const struct ts_xray_options *options);
void ts_xray_input_deinit(struct ts_xray_input *input);

#endif
