/** @file
 * Writes an image as the records of daemon/index/protocol.h while it is being made, so that it
 * never lies in memory whole. Threads share the writer, and each fills blocks of its own through a
 * stream. The first failure is kept, later writes do nothing, and ts_index_finish() returns it. */
#ifndef TS_INDEX_WRITER_H
#define TS_INDEX_WRITER_H

#include <pthread.h>
#include <zstd.h>

#include "common/buffer.h"
#include "daemon/index/format.h"
#include "daemon/index/index.h"

struct ts_index_writer {
	int fd;
	pthread_mutex_t lock;
	uint32_t block_count;
	struct ts_error *err;
};

/** Keeps what is read together in the same blocks. One with only `writer` set is ready. */
struct ts_index_stream {
	struct ts_index_writer *writer;
	struct ts_buffer bytes; /* Of the blocks in hand. */
	uint32_t first_block, block_count;
	struct ts_buffer record;
	/** For blocks that are seldom read, where speed counts for more than size. */
	bool compresses_fast;
	ZSTD_CCtx *compressor;
};

void ts_index_writer_deinit(struct ts_index_writer *writer);
/** Note that memory has run out, unless an earlier failure is kept. */
void ts_index_writer_fail(struct ts_index_writer *writer);

void ts_index_stream_deinit(struct ts_index_stream *stream);
/** Room for @p size bytes, to be filled before the stream's next use. NULL after a failure. */
void *ts_index_stream_reserve(struct ts_index_stream *stream, size_t size, uint32_t *offset_ret);
/** Write out the blocks in hand. */
void ts_index_stream_flush(struct ts_index_stream *stream);

/** Each returns where it put its argument. */
uint32_t ts_index_put(struct ts_index_stream *stream, const void *bytes, size_t size);
uint32_t ts_index_put_name(struct ts_index_stream *stream, struct ts_text text, uint32_t linkage);
struct ts_format_table ts_index_put_table(struct ts_index_stream *stream, const void *entries,
					  size_t count, size_t entry_size);
#define ts_index_put_vector(stream, vector)                                                        \
	ts_index_put_table(stream, (vector)->data, (vector)->size, sizeof(*(vector)->data))

/** End the image with @p footer. Every other stream must have been flushed. */
ts_must_check struct ts_error *ts_index_finish(struct ts_index_stream *stream,
					       struct ts_format_footer footer, uint64_t *size_ret);
/** Write the last record. */
ts_must_check struct ts_error *ts_index_put_summary(struct ts_index_writer *writer,
						    struct ts_text json);

#endif
