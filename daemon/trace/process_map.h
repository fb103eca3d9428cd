/** @file
 * Stacks of run-time addresses, and the copy of /proc/PID/maps that follows them in the profiles of
 * gperftools and jemalloc. A reader adds the map's lines first. It then hands over its stacks once
 * without a sink, so that only modules that have samples need a binary. */
#ifndef TS_PROCESS_MAP_H
#define TS_PROCESS_MAP_H

#include "daemon/trace/mappings.h"
#include "daemon/trace/tally.h"

/** Set the first three members, and zero the rest. */
struct ts_process_map {
	struct ts_trace *trace;
	/** A stack begins in the allocator that took it, and not where a signal arrived. */
	bool is_of_allocations;
	size_t max_depth; /* At which the writer stops unwinding, or one less. */

	struct ts_mappings mappings;
	struct ts_tally skipped; /* By the position that each line was given. */
	bool has_stack;		 /* The stack is mapped after all code, so the map is whole. */
	uint64_t unmapped;
	struct ts_pair_set roots; /* The outermost addresses of the stacks that are shorter. */
	/** By mapping: the frame at its first byte, once it has a sample. */
	struct ts_mapping_start {
		struct ts_sample_frame frame;
		bool is_known;
	} *starts;
	struct ts_sample_frame_vector frames;
};

void ts_process_map_deinit(struct ts_process_map *map);

ts_must_check struct ts_error *ts_process_map_add_line(struct ts_process_map *map,
						       struct ts_text line, uint64_t position);

/** @p addresses begin with the innermost. @p sink may be NULL. */
ts_must_check struct ts_error *ts_process_map_put(struct ts_process_map *map,
						  struct ts_event_sink *sink,
						  const struct ts_u64_vector *addresses,
						  const uint64_t *weights);

/** Warn of what the map lacks. Its positions are of that @p unit, and the file ends at @p end. */
void ts_process_map_warn(const struct ts_process_map *map, const char *unit, uint64_t end);

#endif
