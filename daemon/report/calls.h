/** @file
 * Walks the events of a named trace, cut by depth and by exclusion. */
#ifndef TS_CALLS_H
#define TS_CALLS_H

#include "daemon/report/report.h"

struct ts_call {
	const struct ts_event *event;
	/** NULL for a frame below the last level, whose weight goes to the caller on that level. */
	const struct ts_site *site;
	uint32_t mark; /* The caller's, or 0 for a root. The visitor may change it for the callees.
			*/
};

typedef struct ts_error *ts_call_visitor(void *context, struct ts_call *call);

/** Visit the frames that are shown, in the trace's order. */
ts_must_check struct ts_error *ts_walk_calls(const struct ts_report *report, ts_call_visitor *visit,
					     void *context);

#endif
