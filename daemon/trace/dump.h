/** @file
 * Reads the extract of a core or a minidump (common/dump/extract.h), which is all of a dump that
 * reaches a job. It yields TS_FORM_THREADS, and each thread as a sample that weighs 1. */
#ifndef TS_TRACE_DUMP_H
#define TS_TRACE_DUMP_H

#include "common/dump/extract.h"
#include "daemon/trace/saved_stacks.h"

/** The label of an address at which the process had no code. */
#define TS_UNMAPPED_CODE "[unmapped]"

/** In a trace that has not been unwound, it has one frame. */
struct ts_thread_stack {
	uint32_t thread;		      /* Its number in the trace. */
	const struct ts_sample_frame *frames; /* Innermost first. */
	const uint64_t *addresses;	      /* Of each, at run time. */
	struct ts_unwound_stack unwound;      /* How many, and why no more. */
};

typedef struct ts_error *ts_thread_consumer(void *context, const struct ts_thread_stack *stack);

/** Pass on each thread that the job's cut keeps, the one with the signal first. */
ts_must_check struct ts_error *ts_read_threads(const struct ts_trace *trace,
					       ts_thread_consumer *consume, void *context);

const struct ts_dump_signal *ts_signal_of(const struct ts_trace *trace);

#endif
