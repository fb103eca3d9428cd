/** @file
 * What every report on an XRay log is made from. */
#ifndef TS_XRAY_SOURCE_H
#define TS_XRAY_SOURCE_H

#include "daemon/index/frame.h"
#include "daemon/trace/xray/walk.h"

struct ts_xray_source {
	const struct ts_trace *trace;
	const struct ts_xray_log *log;
	struct ts_xray_cut cut;
	/** The log's, unless the caller overrode it. 0: times stay in ticks. */
	uint64_t ticks_per_second;
	/** By function number: the outermost frame at its start. `function.demangled` is never
	 * empty: an id outside the map is `#7`, and an address without a name `@(20db0)`. */
	const struct ts_frame *functions;
};

#endif
