/** @file
 * The output of ftrace.py and symbolize.py, byte for byte. See docs/migrating.md. */
#ifndef TS_REPORT_SCRIPTS_H
#define TS_REPORT_SCRIPTS_H

#include "daemon/report/calls.h"
#include "daemon/report/covering.h"

/** Append @p text as Python's repr() shows a string. */
void ts_write_python_string(struct ts_buffer *out, struct ts_text text);

/** The lines between ftrace.py's patterns and its tree. Roots are counted unless their site is in
 * @p uncounted, which stands for `calls->excluded`. */
ts_must_check struct ts_error *ts_ftrace_py_write_counts(const struct ts_calls *calls,
							 const bool *uncounted,
							 struct ts_stream *out);

enum ts_symbolize_py_type {
	TS_SYMBOLIZE_PY_NAMES,
	TS_SYMBOLIZE_PY_LINES,
	TS_SYMBOLIZE_PY_SECTIONS
};

struct ts_symbolize_py {
	enum ts_symbolize_py_type type;
	const struct ts_trace *trace;
	const struct ts_sites *sites; /* With inlined frames and the names of definitions. */
	const struct ts_covering *symbols;
};

/** All that the script prints, with the lines that it sends to stderr in their places. */
ts_must_check struct ts_error *ts_symbolize_py_write(const struct ts_symbolize_py *script,
						     struct ts_stream *out);

#endif
