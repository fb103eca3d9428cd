#include "daemon/index/writer.h"

#include "common/file.h"
#include "common/lock.h"
#include "daemon/index/protocol.h"

enum {
	MAX_BLOCKS = UINT32_MAX / TS_INDEX_BLOCK_SIZE,
	COMPRESSION_LEVEL = 1,
	HASTY_COMPRESSION_LEVEL = -1,
};

void ts_index_writer_deinit(struct ts_index_writer *writer)
{
	ts_error_destroy(ts_steal(writer->err));
}

void ts_index_writer_fail(struct ts_index_writer *writer)
{
	TS_HOLD(&writer->lock);
	if (!writer->err)
		writer->err = &ts_enomem;
}

void ts_index_stream_deinit(struct ts_index_stream *stream)
{
	ts_buffer_deinit(&stream->bytes);
	ts_buffer_deinit(&stream->record);
	ZSTD_freeCCtx(ts_steal(stream->compressor));
}

static bool compress_block(struct ts_index_stream *stream, uint32_t block, struct ts_text bytes)
{
	if (!stream->compressor) {
		if (!(stream->compressor = ZSTD_createCCtx()))
			return false;
		ZSTD_CCtx_setParameter(stream->compressor, ZSTD_c_compressionLevel,
				       stream->compresses_fast ? HASTY_COMPRESSION_LEVEL
							       : COMPRESSION_LEVEL);
		ZSTD_CCtx_setParameter(stream->compressor, ZSTD_c_checksumFlag, 1);
	}
	struct ts_index_record head = { .block = block };
	size_t bound = ZSTD_compressBound(bytes.size);
	stream->record.size = 0;
	if (!ts_buffer_reserve(&stream->record, sizeof(head) + bound))
		return false;
	size_t size = ZSTD_compress2(stream->compressor, stream->record.data + sizeof(head), bound,
				     bytes.data, bytes.size);
	if (ZSTD_isError(size))
		return false;
	head.size = size;
	ts_buffer_append(&stream->record, &head, sizeof(head));
	stream->record.size += size;
	return true;
}

static void write_blocks(struct ts_index_stream *stream)
{
	struct ts_index_writer *writer = stream->writer;
	struct ts_text rest = ts_buffer_view(&stream->bytes);
	for (uint32_t block = stream->first_block; rest.size; block++) {
		size_t size = rest.size < TS_INDEX_BLOCK_SIZE ? rest.size : TS_INDEX_BLOCK_SIZE;
		if (!compress_block(stream, block, (struct ts_text){ rest.data, size }))
			ts_index_writer_fail(writer);
		rest = ts_text_skip(rest, size);
		TS_HOLD(&writer->lock);
		if (!writer->err)
			writer->err = ts_write_all(writer->fd, stream->record.data,
						   stream->record.size, "the index");
	}
	stream->bytes.size = 0;
	stream->block_count = 0;
}

static size_t room_left(const struct ts_index_stream *stream)
{
	return (size_t)stream->block_count * TS_INDEX_BLOCK_SIZE - stream->bytes.size;
}

void ts_index_stream_flush(struct ts_index_stream *stream)
{
	ts_buffer_repeat(&stream->bytes, '\0', room_left(stream));
	write_blocks(stream);
}

static bool take_blocks(struct ts_index_stream *stream, size_t size)
{
	struct ts_index_writer *writer = stream->writer;
	/* The image opens with the magic number, so that nothing lies at offset 0. */
	const uint64_t magic = TS_FORMAT_MAGIC;
	TS_HOLD(&writer->lock);
	size_t skip = writer->block_count ? 0 : sizeof(magic);
	size_t count = (skip + size + TS_INDEX_BLOCK_SIZE - 1) / TS_INDEX_BLOCK_SIZE;
	if (!writer->err && count > MAX_BLOCKS - writer->block_count)
		writer->err = ts_error_format(TS_ERROR_TOO_LARGE,
					      "the index would exceed 4 GiB; build the binary with "
					      "less debug information");
	if (!writer->err && !ts_buffer_reserve(&stream->bytes, count * TS_INDEX_BLOCK_SIZE))
		writer->err = &ts_enomem;
	if (!writer->err) {
		stream->first_block = writer->block_count;
		stream->block_count = count;
		writer->block_count += count;
		ts_buffer_append(&stream->bytes, &magic, skip);
	}
	return stream->block_count;
}

void *ts_index_stream_reserve(struct ts_index_stream *stream, size_t size, uint32_t *offset_ret)
{
	*offset_ret = 0;
	if (!size)
		return NULL;
	if (size > room_left(stream)) {
		ts_index_stream_flush(stream);
		if (!take_blocks(stream, size))
			return NULL;
	}
	*offset_ret = stream->first_block * TS_INDEX_BLOCK_SIZE + stream->bytes.size;
	stream->bytes.size += size;
	return stream->bytes.data + stream->bytes.size - size;
}

uint32_t ts_index_put(struct ts_index_stream *stream, const void *bytes, size_t size)
{
	uint32_t offset;
	void *room = ts_index_stream_reserve(stream, size, &offset);
	if (room)
		memcpy(room, bytes, size);
	return offset;
}

uint32_t ts_index_put_name(struct ts_index_stream *stream, struct ts_text text, uint32_t linkage)
{
	struct ts_format_name name = { .size = text.size, .linkage = linkage };
	uint32_t offset;
	char *room = ts_index_stream_reserve(stream, sizeof(name) + text.size, &offset);
	if (room) {
		memcpy(room, &name, sizeof(name));
		memcpy(room + sizeof(name), text.data, text.size);
	}
	return offset;
}

struct ts_format_table ts_index_put_table(struct ts_index_stream *stream, const void *entries,
					  size_t count, size_t entry_size)
{
	return (struct ts_format_table){ ts_index_put(stream, entries, count * entry_size), count };
}

struct ts_error *ts_index_finish(struct ts_index_stream *stream, struct ts_format_footer footer,
				 uint64_t *size_ret)
{
	struct ts_index_writer *writer = stream->writer;
	if (stream->first_block + stream->block_count != writer->block_count)
		ts_index_stream_flush(stream);
	footer.version = TS_INDEX_VERSION;
	footer.magic = TS_FORMAT_MAGIC;
	*size_ret = ts_index_put(stream, &footer, sizeof(footer)) + sizeof(footer);
	write_blocks(stream);
	return ts_steal(writer->err);
}

struct ts_error *ts_index_put_summary(struct ts_index_writer *writer, struct ts_text json)
{
	struct ts_index_record head = { .block = TS_INDEX_SUMMARY, .size = json.size };
	struct ts_error *err = ts_write_all(writer->fd, &head, sizeof(head), "the index");
	return err ? err : ts_write_all(writer->fd, json.data, json.size, "the index");
}
