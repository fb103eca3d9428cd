/** @file
 * Cygprofile logs: lines of /proc/PID/maps, and one call a line as "SEC USEC PID:TID ADDRESS". See
 * docs/cygprofile.md. This header is for a reader of another dialect. */
#ifndef TS_CYGPROFILE_H
#define TS_CYGPROFILE_H

#include "daemon/trace/mappings.h"
#include "daemon/trace/trace.h"

struct ts_cygprofile_dialect {
	const struct ts_mapping *(*find)(const struct ts_mappings *mappings, uint64_t address);
	const char *unmapped; /* The warning for a call whose mapping is not found. */
	uint64_t title_line;  /* 0: any before the first call may be a title, or repeat the usual
				 one. */
};

ts_must_check struct ts_error *ts_cygprofile_open(struct ts_trace *trace,
						  const struct ts_cygprofile_dialect *dialect);
ts_must_check struct ts_error *ts_cygprofile_read(const struct ts_trace *trace,
						  const struct ts_cygprofile_dialect *dialect,
						  struct ts_event_sink *sink);

#endif
