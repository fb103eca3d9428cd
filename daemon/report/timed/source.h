/** @file
 * What every report on timed calls is made from. */
#ifndef TS_TIMED_SOURCE_H
#define TS_TIMED_SOURCE_H

#include "daemon/index/frame.h"
#include "daemon/trace/timed.h"

struct ts_timed_source {
	const struct ts_trace *trace;
	const struct ts_timed_trace *log;
	struct ts_timed_cut cut;
	/** The log's, unless the caller overrode it. 0: times stay in ticks. */
	uint64_t ticks_per_second;
	/** By function number: the outermost frame at its start. `function.demangled` is never
	 * empty: an id outside the map is `#7`, and an address without a name `@(20db0)`. */
	struct ts_frame *functions;
	char (*stand_ins)[24]; /* The memory of such names. */
};

#endif
