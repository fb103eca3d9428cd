/** @file
 * Output of any length in bounded memory: append to `buffer`, and pump after each record. */
#ifndef TS_STREAM_H
#define TS_STREAM_H

#include "common/buffer.h"

enum {
	TS_STREAM_CHUNK_SIZE = 256 << 10
};

struct ts_stream {
	struct ts_buffer buffer;
	/** Pass the buffer's contents on and leave it empty. NULL keeps everything. */
	struct ts_error *(*flush)(void *context, struct ts_buffer *buffer);
	void *context;
	bool has_flushed;
};

/** An error means that the rest of the output is not wanted or cannot be made. */
ts_must_check static inline struct ts_error *ts_stream_pump(struct ts_stream *stream)
{
	if (stream->buffer.failed || stream->buffer.size < TS_STREAM_CHUNK_SIZE || !stream->flush)
		return ts_buffer_check(&stream->buffer);
	stream->has_flushed = true;
	return stream->flush(stream->context, &stream->buffer);
}

#endif
