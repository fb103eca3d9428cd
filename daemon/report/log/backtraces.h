/** @file
 * The backtraces in a log, frame by frame, with their answers. */
#ifndef TS_BACKTRACES_H
#define TS_BACKTRACES_H

#include "daemon/report/log/titles.h"
#include "daemon/report/report.h"

struct ts_log_entry {
	const struct ts_log_frame *frame;
	struct ts_log_answer answer;
	/* In the log, and in its text with names. Lines count from 1, and end with LF. */
	uint64_t line, text_line, text_lines;
	bool begins_backtrace;
	const struct ts_stack_title *title; /* Of its backtrace. */
};

typedef struct ts_error *ts_log_entry_visitor(void *context, const struct ts_log_entry *entry);

ts_must_check struct ts_error *ts_walk_backtraces(const struct ts_named_trace *log,
						  ts_log_entry_visitor *visit, void *context);

/** The API's `style`, of a frame in a backtrace. */
const char *ts_backtrace_style(const struct ts_log_frame *frame);
/** Whether the text shows @p answer. A frame that has a name changes only to gain its place. */
bool ts_log_is_rewritten(const struct ts_log_frame *frame, const struct ts_log_answer *answer);
/** How often the frame then stands in the text: once for each function, unless one says all. */
size_t ts_log_span_count(const struct ts_log_frame *frame, const struct ts_log_answer *answer);

#endif
