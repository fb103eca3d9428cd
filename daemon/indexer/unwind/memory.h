/** @file
 * What is known of a dumped process's stacks: a struct ts_unwind_memory. A zeroed one is empty. */
#ifndef TS_UNWIND_MEMORY_H
#define TS_UNWIND_MEMORY_H

#include "common/buffer.h"
#include "daemon/index/unwinding.h"

struct ts_dump_memory {
	struct ts_buffer bytes;
	struct ts_unwind_memory counts;
	const uint64_t *ranges, *words, *signal_frames;
};

void ts_dump_memory_deinit(struct ts_dump_memory *memory);

/** Replace it by a copy of @p bytes. */
ts_must_check struct ts_error *ts_dump_memory_load(struct ts_dump_memory *memory,
						   struct ts_text bytes);
/** False if the word is not known. */
bool ts_dump_memory_read(const struct ts_dump_memory *memory, uint64_t address, uint64_t *ret);
bool ts_dump_memory_has_signal_frame(const struct ts_dump_memory *memory, uint64_t address);

#endif
