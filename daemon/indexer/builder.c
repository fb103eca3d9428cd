#include "daemon/indexer/builder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/processors.h"
#include "daemon/indexer/demangle.h"

void ts_builder_init(struct ts_builder *builder, int fd, bool small)
{
	*builder = (struct ts_builder){
		.writer_count = small ? 1 : ts_processor_count(TS_MAX_THREADS),
		.output.fd = fd,
	};
	for (struct ts_thread_writer *writer = builder->writers;
	     writer < builder->writers + builder->writer_count; writer++) {
		writer->builder = builder;
		for (size_t i = 0; i < TS_ARRAY_SIZE(writer->streams); i++)
			writer->streams[i].writer = &builder->output;
		writer->bodies = &writer->streams[0];
		writer->names = &writer->streams[small ? 0 : 1];
		writer->linkage_names = &writer->streams[small ? 0 : 2];
		writer->declarations = &writer->streams[small ? 0 : 3];
		writer->declarations->compresses_fast = !small;
	}
}

void ts_builder_deinit(struct ts_builder *builder)
{
	for (struct ts_thread_writer *writer = builder->writers;
	     writer < builder->writers + builder->writer_count; writer++) {
		for (size_t i = 0; i < TS_ARRAY_SIZE(writer->streams); i++)
			ts_index_stream_deinit(&writer->streams[i]);
		ts_buffer_deinit(&writer->clean);
		ts_buffer_deinit(&writer->demangled);
		ts_buffer_deinit(&writer->path);
	}
	for (size_t i = 0; i < TS_NAME_SHARDS; i++) {
		ts_pair_set_deinit(&builder->shards[i].hashes);
		ts_u32_vector_deinit(&builder->shards[i].offsets);
	}
	ts_string_set_deinit(&builder->paths);
	ts_index_writer_deinit(&builder->output);
}

void ts_builder_fail(struct ts_thread_writer *writer)
{
	ts_index_writer_fail(&writer->builder->output);
}

static bool is_control(char c)
{
	return (unsigned char)c < ' ' || c == '\x7f';
}

/* In chunks of a fixed size, which compilers test at once. */
static bool has_control(struct ts_text text)
{
	unsigned char found = 0;
	for (; text.size >= 16; text = ts_text_skip(text, 16))
		for (size_t i = 0; i < 16; i++)
			found |= is_control(text.data[i]);
	for (size_t i = 0; i < text.size; i++)
		found |= is_control(text.data[i]);
	return found;
}

/* Without the control characters that could end or forge a line of output. */
static struct ts_text printable(struct ts_thread_writer *writer, struct ts_text text)
{
	if (!has_control(text))
		return text;
	writer->clean.size = 0;
	for (size_t i = 0; i < text.size; i++)
		ts_buffer_append(&writer->clean, is_control(text.data[i]) ? "?" : &text.data[i], 1);
	if (writer->clean.failed)
		ts_builder_fail(writer);
	return ts_buffer_view(&writer->clean);
}

static uint32_t write_name(struct ts_thread_writer *writer, struct ts_index_stream *stream,
			   struct ts_text linkage)
{
	linkage = printable(writer, linkage);
	if (!ts_demangle(linkage, &writer->demangled))
		return ts_index_put_name(stream, linkage, 0);
	return ts_index_put_name(stream, ts_buffer_view(&writer->demangled),
				 ts_index_put_name(writer->linkage_names, linkage, 0));
}

static uint32_t intern_name(struct ts_thread_writer *writer, struct ts_index_stream *stream,
			    struct ts_text linkage)
{
	if (!linkage.size || linkage.size > TS_MAX_NAME_SIZE)
		return 0;
	/* The names are gone from memory once written, so 102 bits of a hash stand for each. */
	XXH128_hash_t hash = XXH3_128bits(linkage.data, linkage.size);
	struct ts_name_shard *shard =
		&writer->builder->shards[(hash.high64 >> 32) % TS_NAME_SHARDS];
	pthread_mutex_lock(&shard->lock);
	uint32_t number = ts_pair_set_find(&shard->hashes, hash.high64, hash.low64);
	uint32_t offset = number == TS_NOT_FOUND ? 0 : shard->offsets.data[number];
	pthread_mutex_unlock(&shard->lock);
	if (offset)
		return offset;

	/* Demangling is slow, so it is done unlocked. Of two racing copies, the first counts. */
	offset = write_name(writer, stream, linkage);
	pthread_mutex_lock(&shard->lock);
	number = ts_u32_vector_reserve(&shard->offsets, 1)
			 ? ts_pair_set_add(&shard->hashes, hash.high64, hash.low64)
			 : TS_NOT_FOUND;
	if (number == TS_NOT_FOUND)
		ts_builder_fail(writer);
	else if (number == shard->offsets.size)
		shard->offsets.data[shard->offsets.size++] = offset;
	else
		offset = shard->offsets.data[number];
	pthread_mutex_unlock(&shard->lock);
	return offset;
}

uint32_t ts_builder_name(struct ts_thread_writer *writer, struct ts_text linkage)
{
	return intern_name(writer, writer->names, linkage);
}

uint32_t ts_builder_short_name(struct ts_thread_writer *writer, struct ts_text name)
{
	return intern_name(writer, writer->declarations, name);
}

uint32_t ts_builder_file(struct ts_thread_writer *writer, struct ts_text path, uint32_t folder_size)
{
	if (!path.size || path.size > TS_MAX_NAME_SIZE)
		return 0;
	struct ts_builder *builder = writer->builder;
	writer->path.size = 0;
	ts_buffer_text(&writer->path, printable(writer, path));
	ts_buffer_append(&writer->path, &folder_size, sizeof(folder_size));
	pthread_mutex_lock(&builder->paths_lock);
	uint32_t number = writer->path.failed ? TS_NOT_FOUND
					      : ts_string_set_add(&builder->paths,
								  ts_buffer_view(&writer->path));
	pthread_mutex_unlock(&builder->paths_lock);
	if (number == TS_NOT_FOUND)
		ts_builder_fail(writer);
	return number + 1;
}

TS_DEFINE_VECTOR(format_file_vector, struct ts_format_file)

struct ts_error *ts_builder_finish(struct ts_builder *builder, struct ts_format_footer footer,
				   uint64_t *size_ret)
{
	struct ts_index_stream *last = builder->writers[0].bodies;
	ts_cleanup(format_file_vector_deinit) struct format_file_vector files = { 0 };
	for (size_t i = 0; i < ts_string_set_size(&builder->paths); i++) {
		struct ts_text path = ts_string_set_get(&builder->paths, i);
		struct ts_format_file file = { ts_index_put(last, path.data, path.size),
					       path.size - sizeof(uint32_t) };
		if (!format_file_vector_append(&files, file))
			return &ts_enomem;
	}
	footer.tables[TS_TABLE_FILES] = ts_index_put_vector(last, &files);
	for (struct ts_thread_writer *writer = builder->writers;
	     writer < builder->writers + builder->writer_count; writer++)
		for (size_t i = 0; i < TS_ARRAY_SIZE(writer->streams); i++)
			if (&writer->streams[i] != last)
				ts_index_stream_flush(&writer->streams[i]);
	return ts_index_finish(last, footer, size_ret);
}
