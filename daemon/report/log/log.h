/** @file
 * A crash log with names in its frames, as text, JSON or folded stacks. */
#ifndef TS_REPORT_LOG_H
#define TS_REPORT_LOG_H

#include "common/stream.h"
#include "daemon/index/frame.h"
#include "daemon/trace/log/log.h"

/** Without frames, the log's own stays as it is. */
struct ts_log_answer {
	const struct ts_frame *frames; /* Innermost first, and borrowed until the next answer. */
	size_t count;
	uint64_t address;      /* The one that was looked up. */
	enum ts_reason reason; /* None for a frame that needs no answer. */
};

struct ts_log_report {
	const struct ts_trace *log;
	/** Called for the frames in order. It keeps `callee` and `stack` of @p progress. */
	struct ts_error *(*resolve)(void *context, const struct ts_log_frame *frame,
				    struct ts_log_progress *progress, struct ts_log_answer *ret);
	void *context;
	bool lines;
};

/** Whether the text shows @p answer. A frame that has a name changes only to gain its place. */
bool ts_log_is_rewritten(const struct ts_log_frame *frame, const struct ts_log_answer *answer);

/** @p progress_ret is where the text ends. */
ts_must_check struct ts_error *ts_log_write_text(const struct ts_log_report *report,
						 struct ts_stream *out,
						 struct ts_log_progress *progress_ret);
/** The members `stacks` and `text`. @p json writes to @p out. */
ts_must_check struct ts_error *ts_log_write_json(const struct ts_log_report *report,
						 struct ts_json *json, struct ts_stream *out);
/** One line a distinct stack, with the number of times that the log has it. */
ts_must_check struct ts_error *ts_log_write_folded(const struct ts_log_report *report,
						   struct ts_stream *out);

#endif
