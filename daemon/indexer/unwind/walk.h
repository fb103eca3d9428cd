/** @file
 * Walks one saved stack. It never guesses: where the tables end, so does the stack. */
#ifndef TS_UNWIND_WALK_H
#define TS_UNWIND_WALK_H

#include "common/buffer.h"
#include "daemon/indexer/unwind/rules.h"

/** A process, as far as unwinding knows it. */
struct ts_unwind_process {
	const struct ts_unwind_mapping *mappings;
	size_t mapping_count;
	struct ts_unwind_tables *tables[TS_MAX_UNWIND_MODULES]; /* By module, or NULL. */
};

/** Append a struct ts_unwound_stack and its frames to @p out, whose flag is the only failure. */
void ts_unwind_walk(const struct ts_unwind_process *process,
		    const struct ts_unwind_request *request, const unsigned char *stack,
		    struct ts_buffer *out);

#endif
