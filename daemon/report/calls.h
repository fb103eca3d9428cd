/** @file
 * The calls of a trace, cut by depth and by exclusion, as text, JSON or folded stacks. */
#ifndef TS_CALLS_H
#define TS_CALLS_H

#include "common/json_writer.h"
#include "common/stream.h"
#include "daemon/report/patterns.h"
#include "daemon/report/sites.h"

struct ts_calls {
	const struct ts_trace *trace;
	const struct ts_sites *sites;
	/** By site: whether it is left out, with all that it calls. */
	const bool *excluded;
	/** A call's children are shown while its depth is below this. 0: always. */
	int64_t depth;
	bool lines;
};

/** Whether @p patterns match the function or the place of one of the site's frames. */
ts_must_check struct ts_error *ts_site_matches(const struct ts_sites *sites,
					       const struct ts_site *site,
					       struct ts_patterns *patterns, bool *ret);

struct ts_call {
	const struct ts_event *event;
	const struct ts_site *site;
	/** The caller's `mark`, or TS_NOT_FOUND for a root. */
	uint32_t parent_mark;
	/** The visitor's to set. */
	uint32_t mark;
};

typedef struct ts_error *ts_call_visitor(void *context, struct ts_call *call);

/** Visit the calls that are shown, in the trace's order. */
ts_must_check struct ts_error *ts_calls_walk(const struct ts_calls *calls, ts_call_visitor *visit,
					     void *context);

ts_must_check struct ts_error *ts_calls_write_text(const struct ts_calls *calls,
						   struct ts_stream *out);
/** The member `calls`. @p json writes to @p out. */
ts_must_check struct ts_error *ts_calls_write_json(const struct ts_calls *calls,
						   struct ts_json *json, struct ts_stream *out);
/** One line a distinct stack, with the number of calls that end in it. */
ts_must_check struct ts_error *ts_calls_write_folded(const struct ts_calls *calls,
						     struct ts_stream *out);

#endif
