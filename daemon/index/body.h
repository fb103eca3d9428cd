/** @file
 * Encodes the lines and inlined calls of one stretch of code. One thread reuses a builder from body
 * to body, and a zeroed one is ready. A lack of memory is reported to the writer. */
#ifndef TS_INDEX_BODY_H
#define TS_INDEX_BODY_H

#include "daemon/index/writer.h"

struct ts_body_place {
	uint32_t file, line, column, discriminator;
	uint32_t call; /* The inlined call that holds the place, from ts_body_add_call(); or 0. */
};

/** Where a function, inlined or not, is declared. Zeros stand for unknown. */
struct ts_body_declaration {
	uint32_t short_name, file, line;
	bool has_start;
	int64_t start; /* From the body's first row. */
};

struct ts_body_builder {
	struct ts_buffer checkpoints, rows, calls, declarations;
	uint32_t last_call;
	uint64_t start, address;
	struct ts_body_place place;
	size_t row_count;
};

void ts_body_builder_deinit(struct ts_body_builder *builder);

/** Add a call, made at @p place, of the function with that @p name. */
uint32_t ts_body_add_call(struct ts_body_builder *builder, uint32_t name,
			  struct ts_body_place place, struct ts_body_declaration declaration);
/** Say what holds from @p address on. Addresses ascend, and span less than 4 GiB. */
void ts_body_add_row(struct ts_body_builder *builder, uint64_t address, struct ts_body_place place);
/** Write the body, which has a row and belongs to @p function, and begin the next. Returns its
 * offset. */
uint32_t ts_body_finish(struct ts_body_builder *builder, struct ts_body_declaration function,
			struct ts_index_stream *stream, struct ts_index_stream *declarations);

#endif
