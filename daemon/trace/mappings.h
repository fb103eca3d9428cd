/** @file
 * The executable mappings of a process, from lines of /proc/PID/maps. A zeroed table is empty. */
#ifndef TS_MAPPINGS_H
#define TS_MAPPINGS_H

#include "common/maps_line.h"
#include "daemon/trace/samples.h"

struct ts_mapping {
	uint64_t start, end, offset;
	uint32_t path; /* Its number in `paths`. */
};
TS_DEFINE_VECTOR(ts_mapping_vector, struct ts_mapping)

struct ts_mappings {
	struct ts_mapping_vector live; /* By address. None overlaps another. */
	struct ts_mapping first;       /* That was added, even if it is gone. */
	struct ts_string_set paths;    /* In order of first appearance. */
};

void ts_mappings_deinit(struct ts_mappings *mappings);

/** Add a mapping in place of all that it overlaps. */
ts_must_check struct ts_error *ts_mappings_add(struct ts_mappings *mappings,
					       const struct ts_maps_line *line);
/** The mapping that holds @p address, until the next is added, or NULL. */
const struct ts_mapping *ts_mappings_find(const struct ts_mappings *mappings, uint64_t address);

/* For the readers of profiles. */

/** The place of code that cannot be named. @p label may be empty. */
ts_must_check struct ts_error *ts_trace_add_unknown(struct ts_trace *trace, struct ts_text label,
						    struct ts_sample_frame *ret);
/** The frame at a run-time @p address in a mapping of @p path. Its module is added if it is new.
 * A mapping from 0 that has no end, or the highest, stands for addresses of link time. */
ts_must_check struct ts_error *ts_trace_add_address(struct ts_trace *trace, struct ts_text path,
						    struct ts_text build_id,
						    struct ts_placement mapping, uint64_t address,
						    struct ts_sample_frame *ret);

#endif
