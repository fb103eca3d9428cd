/** @file
 * The parameters and local variables of functions, for an index that is to answer for them. */
#ifndef TS_INDEXER_LOCALS_H
#define TS_INDEXER_LOCALS_H

#include "daemon/indexer/encoder.h"

/** The function, or an inlined call, and the positions of the locals below its entry. */
struct ts_local_scope {
	uint64_t entry;
	uint32_t name, depth;
	uint32_t parent, first, end;
};

TS_DEFINE_VECTOR(ts_local_scope_vector, struct ts_local_scope)
TS_DEFINE_VECTOR(ts_format_local_vector, struct ts_format_local)
TS_DEFINE_VECTOR(ts_inlined_locals_vector, struct ts_format_inlined_locals)
TS_DEFINE_VECTOR(ts_format_frame_vector, struct ts_format_frame)

/** One thread reuses it from function to function. A zeroed one is ready. */
struct ts_locals_writer {
	struct ts_format_frame_vector frames; /* Of all its bodies. */

	struct ts_format_frame frame;
	struct ts_local_scope_vector scopes;
	struct ts_format_local_vector locals;
	struct ts_inlined_locals_vector calls;
};

void ts_locals_writer_deinit(struct ts_locals_writer *writer);

/** Write the locals of the function whose entry is at @p offset. @p calls is flat, and its items
 * are positions among the encoder's. False if memory runs out. */
ts_must_check bool ts_locals_write(struct ts_locals_writer *writer, struct ts_encoder *encoder,
				   uint64_t offset, const struct ts_span_vector *calls);
/** Say that those last written, if there were any, belong to @p body. False if memory runs out. */
ts_must_check bool ts_locals_attach(struct ts_locals_writer *writer, uint32_t body);

/** Sort the @p frames of all threads, write their table and enter it in @p footer. */
void ts_frames_write(struct ts_index_stream *stream, struct ts_format_frame_vector *frames,
		     struct ts_format_footer *footer);

#endif
