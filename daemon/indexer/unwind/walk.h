/** @file
 * Walks one saved stack. Where the tables end, so does a sample. The thread of a dump goes on by
 * the frame pointer, and those frames are marked. */
#ifndef TS_UNWIND_WALK_H
#define TS_UNWIND_WALK_H

#include "common/buffer.h"
#include "daemon/indexer/unwind/memory.h"
#include "daemon/indexer/unwind/rules.h"

enum {
	/** Of all threads, which may share one stack. It is more than an extract has words. */
	TS_MAX_DUMP_FRAMES = 1 << 22
};

/** A process, as far as unwinding knows it. */
struct ts_unwind_process {
	const struct ts_unwind_mapping *mappings;
	size_t mapping_count;
	struct ts_unwind_tables *tables[TS_MAX_UNWIND_MODULES]; /* By module, or NULL. */
	struct ts_dump_memory memory;
	uint64_t dump_frames; /* So far. */
};

/** Append a struct ts_unwound_stack and its frames to @p out, whose flag is the only failure. */
void ts_unwind_walk(struct ts_unwind_process *process, const struct ts_unwind_request *request,
		    const unsigned char *stack, struct ts_buffer *out);

#endif
