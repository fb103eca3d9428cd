/** @file
 * Call trees: one call a line, as "INDENT ADDRESS (MODULE)". See docs/call-trees.md. This header is
 * for a reader of another dialect. */
#ifndef TS_CALLTREE_H
#define TS_CALLTREE_H

#include "daemon/trace/lines.h"
#include "daemon/trace/trace.h"

struct ts_calltree_line {
	enum {
		TS_LINE_NOTHING,
		TS_LINE_CALL,
		TS_LINE_THREAD,
		TS_LINE_MALFORMED
	} type;
	uint32_t column;
	bool has_spaces, has_prefix, has_brackets;
	uint64_t address;
	struct ts_text word; /* The address or thread as written. */
	struct ts_text module;
};

struct ts_calltree_dialect {
	uint32_t tab_stop;
	uint32_t step; /* Columns a level. 0: as the file has it. */
	/** Set the line's address from its word, and say whether it is one. NULL: it is hex. */
	bool (*read_address)(struct ts_calltree_line *line);
	bool (*may_be_title)(const struct ts_calltree_line *line); /* NULL: any may. */
};

ts_must_check struct ts_error *ts_calltree_open(struct ts_trace *trace,
						const struct ts_calltree_dialect *dialect);
ts_must_check struct ts_error *ts_calltree_read(const struct ts_trace *trace,
						struct ts_event_sink *sink);
/** Read on to the next call, if there is one. @p event holds the call before, or is zeroed. */
bool ts_calltree_next(const struct ts_trace *trace, struct ts_lines *lines,
		      struct ts_calltree_line *line, struct ts_event *event);

#endif
