/** @file
 * Writes a long run of independent items on several cores, in their order. */
#ifndef TS_SLICES_H
#define TS_SLICES_H

#include "common/stream.h"

/** Append the items from @p first up to @p end to @p out. Runs in several threads at once. */
typedef struct ts_error *ts_slice_writer(void *context, size_t first, size_t end,
					 struct ts_buffer *out);

/** A short run stays in the calling thread. @p out is pumped by one thread at a time. */
ts_must_check struct ts_error *ts_write_slices(struct ts_stream *out, size_t count,
					       ts_slice_writer *write_slice, void *context);

#endif
