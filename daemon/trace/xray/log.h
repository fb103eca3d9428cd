/** @file
 * An XRay log, in basic, FDR or YAML form. As a trace it has the kind `xray`, one module and the
 * events of its calls; this header gives the rest. Memory follows the number of threads, functions,
 * open calls and FDR buffers, and not the number of records. */
#ifndef TS_XRAY_LOG_H
#define TS_XRAY_LOG_H

#include "daemon/trace/trace.h"

/** The name of a log's one module. The log does not say what the program was called. */
#define TS_XRAY_MODULE "program"

/** The first four have their numbers in the log. */
enum ts_xray_kind {
	TS_XRAY_ENTER,
	TS_XRAY_EXIT,
	TS_XRAY_TAIL_EXIT,
	TS_XRAY_ENTER_WITH_ARGUMENT,
	TS_XRAY_CUSTOM_EVENT,
	TS_XRAY_TYPED_EVENT,
};

/** What it points to is valid during the call that gets it. */
struct ts_xray_record {
	uint64_t ticks;
	enum ts_xray_kind kind;
	uint32_t thread;   /* Its number in the log's `threads`. */
	uint32_t function; /* Its number in the log's `functions`. An event has none. */
	uint16_t cpu;
	uint16_t event_type;
	bool is_repeat; /* A fork wrote it a second time, so it belongs to no call. */
	const uint64_t *arguments;
	size_t argument_count;
	struct ts_text payload; /* Of an event. */
};

struct ts_xray_thread {
	uint32_t pid, tid;
};
TS_DEFINE_VECTOR(ts_xray_thread_vector, struct ts_xray_thread)

struct ts_xray_function {
	int32_t id;
	unsigned kinds; /* 1 << kind, for each kind of record that it has. */
};
TS_DEFINE_VECTOR(ts_xray_function_vector, struct ts_xray_function)

struct ts_xray_log {
	uint16_t version;
	uint16_t type; /* 0: basic, 1: FDR. */
	bool constant_tsc, nonstop_tsc;
	uint64_t ticks_per_second; /* May be 0. */

	/* In order of first appearance. */
	struct ts_xray_thread_vector threads;
	struct ts_xray_function_vector functions;
	uint64_t record_count, first_ticks,
		last_ticks; /* The least and the greatest; 0 if empty. */
};

/** NULL for a trace of another kind. Where the log was cut, and one summary of its unmatched exits,
 * unwound calls, repeats and lost buffers, are among the trace's warnings. */
const struct ts_xray_log *ts_xray_log_of(const struct ts_trace *trace);

#endif
