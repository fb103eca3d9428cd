/** @file
 * The blocks of a recording's call trees or timed calls. */
#ifndef TS_RECORD_CALL_BLOCKS_H
#define TS_RECORD_CALL_BLOCKS_H

#include "client/record/recording.h"

/** Append their offsets: each thread's together, and the threads in order of their first call. */
ts_must_check struct ts_error *ts_list_call_blocks(const struct ts_recording *recording,
						   struct ts_u64_vector *offsets);

static inline size_t ts_taken_slots(const struct ts_calls_block *block)
{
	size_t capacity = (TS_BLOCK_SIZE(block->head) - sizeof(*block)) / sizeof(block->calls[0]);
	size_t taken = block->taken;
	return taken < capacity ? taken : capacity;
}

#endif
