/** @file
 * What every writer is given, and the writers. job/writers.c says which form each takes.
 *
 * All stream their output, in memory that does not grow with the trace's length. A writer of the
 * API's JSON adds members to the object that is open in `json`. */
#ifndef TS_REPORT_H
#define TS_REPORT_H

#include "common/json_writer.h"
#include "common/stream.h"
#include "daemon/report/sites.h"
#include "daemon/report/timed/source.h"
#include "daemon/report/verdict.h"
#include "daemon/trace/log/log.h"

/** Without frames, the log's own stays as it is. */
struct ts_log_answer {
	const struct ts_frame *frames; /* Innermost first, and borrowed until the next answer. */
	size_t count;
	uint64_t address;      /* The one that was looked up. */
	enum ts_reason reason; /* None for a frame that needs no answer. */
	bool corrects_name;    /* The log names a function that is not the one there. */
	bool follows_call;     /* The log has the address after it. */
	bool is_signal_return; /* Surely or probably. The frames before it are then a handler's. */
	bool is_text;	       /* It only looks like a frame. */
};

struct ts_log_answers;

/** A trace with names, as ts_name_trace() makes it. */
struct ts_named_trace {
	const struct ts_trace *trace;
	struct ts_sites sites;	      /* Of its events. */
	struct ts_timed_source timed; /* Has `functions` if it was named as timed calls. */

	/** Set for a log, where the meaning of an address depends on the frames before it. Call it
	 * for the frames in order. It keeps `callee` and `stack` of @p progress. */
	struct ts_error *(*answer)(struct ts_log_answers *answers, const struct ts_log_frame *frame,
				   struct ts_log_progress *progress, struct ts_log_answer *ret);
	/** After `answer`, for each frame in a stack: sets @p begins_ret if the binaries show that
	 * another stack begins there. */
	struct ts_error *(*cut)(struct ts_log_answers *answers, const struct ts_log_frame *frame,
				const struct ts_log_answer *answer, bool *begins_ret);
	struct ts_log_answers *answers;
	struct ts_log_mismatches mismatches; /* For the next piece. */
};

struct ts_report {
	const struct ts_named_trace *input;
	const struct ts_named_trace *baseline; /* For a comparison. */
	struct ts_stream *out;
	struct ts_json *json; /* It writes to `out`. */
	struct ts_warnings *warnings;
	enum ts_verdict *verdict; /* A comparison sets it before it writes. */
	int scratch;		  /* An empty file, for a writer that asks for one. */

	size_t value; /* Which of the trace's values weighs its events. */
	size_t baseline_value;
	double limit; /* With `has_limit`, the growth in percent that fails a comparison. */
	bool has_limit;
	bool normalizes; /* The baseline is scaled to the weight of the input. */
	int64_t depth;	 /* A frame's callees are shown while its depth is below this. 0: always. */
	size_t top;	 /* The most rows to write. 0: all. */
	unsigned sort;	 /* An enum ts_figure, TS_SORT_BY_NAME or TS_SORT_BY_ID. */
	bool descending;
	bool lines;
	bool per_thread;   /* Stacks start with their thread. */
	bool per_function; /* `top` counts the slowest calls of each function. */
	bool quote;	   /* OpTrack's names with a space or a quote are quoted as in CSV. */
};

enum {
	TS_MAX_SLOWEST = 500000,
	TS_OPTRACK_BYTES_PER_RECORD = 12 /* In the scratch file. */
};

typedef struct ts_error *ts_report_writer(const struct ts_report *report);

/* Of weighted stacks. */
ts_report_writer ts_write_folded, ts_write_top, ts_write_top_json;
ts_report_writer ts_write_stacks_compare, ts_write_stacks_compare_json;
ts_report_writer ts_write_pprof;
/* Of timed calls. */
ts_report_writer ts_write_account, ts_write_account_csv, ts_write_account_json;
ts_report_writer ts_write_slowest, ts_write_slowest_json, ts_write_compare, ts_write_compare_json;
ts_report_writer ts_write_trace_events, ts_write_optrack;
/* These keep the input's own shape. */
ts_report_writer ts_write_calls, ts_write_calls_json, ts_write_log, ts_write_log_json;
ts_report_writer ts_write_threads, ts_write_threads_json;
ts_report_writer ts_write_records_yaml, ts_write_records_json, ts_rewrite_pprof;

#endif
