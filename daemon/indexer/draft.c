#include "daemon/indexer/draft.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/processors.h"
#include "daemon/indexer/demangle.h"

void ts_draft_init(struct ts_draft *draft, int fd, bool small)
{
	*draft = (struct ts_draft){
		.lane_count = small ? 1 : ts_processor_count(TS_MAX_THREADS),
		.writer = TS_INDEX_WRITER(fd),
		.paths_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	for (size_t i = 0; i < TS_NAME_SHARDS; i++)
		pthread_mutex_init(&draft->shards[i].lock, NULL);
	for (struct ts_lane *lane = draft->lanes; lane < draft->lanes + draft->lane_count; lane++) {
		lane->draft = draft;
		for (size_t i = 0; i < TS_ARRAY_SIZE(lane->streams); i++)
			lane->streams[i].writer = &draft->writer;
		lane->bodies = &lane->streams[0];
		lane->names = &lane->streams[small ? 0 : 1];
		lane->linkage_names = &lane->streams[small ? 0 : 2];
		lane->origins = &lane->streams[small ? 0 : 3];
		lane->origins->is_hasty = !small;
	}
}

void ts_draft_deinit(struct ts_draft *draft)
{
	for (struct ts_lane *lane = draft->lanes; lane < draft->lanes + draft->lane_count; lane++) {
		for (size_t i = 0; i < TS_ARRAY_SIZE(lane->streams); i++)
			ts_index_stream_deinit(&lane->streams[i]);
		ts_buffer_deinit(&lane->clean);
		ts_buffer_deinit(&lane->demangled);
		ts_buffer_deinit(&lane->path);
	}
	for (size_t i = 0; i < TS_NAME_SHARDS; i++) {
		ts_pair_set_deinit(&draft->shards[i].hashes);
		ts_u32_vector_deinit(&draft->shards[i].offsets);
	}
	ts_string_set_deinit(&draft->paths);
	ts_index_writer_deinit(&draft->writer);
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
static struct ts_text printable(struct ts_lane *lane, struct ts_text text)
{
	if (!has_control(text))
		return text;
	lane->clean.size = 0;
	for (size_t i = 0; i < text.size; i++)
		ts_buffer_append(&lane->clean, is_control(text.data[i]) ? "?" : &text.data[i], 1);
	if (lane->clean.failed)
		ts_index_writer_fail(&lane->draft->writer, &ts_enomem);
	return ts_buffer_view(&lane->clean);
}

static uint32_t write_name(struct ts_lane *lane, struct ts_index_stream *stream,
			   struct ts_text linkage)
{
	linkage = printable(lane, linkage);
	if (!ts_demangle(linkage, &lane->demangled))
		return ts_index_put_name(stream, linkage, 0);
	return ts_index_put_name(stream, ts_buffer_view(&lane->demangled),
				 ts_index_put_name(lane->linkage_names, linkage, 0));
}

static uint32_t intern_name(struct ts_lane *lane, struct ts_index_stream *stream,
			    struct ts_text linkage)
{
	if (!linkage.size || linkage.size > TS_MAX_NAME_SIZE)
		return 0;
	/* The names are gone from memory once written, so 102 bits of a hash stand for each. */
	XXH128_hash_t hash = XXH3_128bits(linkage.data, linkage.size);
	struct ts_name_shard *shard = &lane->draft->shards[(hash.high64 >> 32) % TS_NAME_SHARDS];
	pthread_mutex_lock(&shard->lock);
	uint32_t number = ts_pair_set_find(&shard->hashes, hash.high64, hash.low64);
	uint32_t offset = number == TS_NOT_FOUND ? 0 : shard->offsets.data[number];
	pthread_mutex_unlock(&shard->lock);
	if (offset)
		return offset;

	/* Demangling is slow, so it is done unlocked. If two threads race, the first copy counts.
	 */
	offset = write_name(lane, stream, linkage);
	pthread_mutex_lock(&shard->lock);
	number = ts_u32_vector_reserve(&shard->offsets, 1)
			 ? ts_pair_set_add(&shard->hashes, hash.high64, hash.low64)
			 : TS_NOT_FOUND;
	if (number == TS_NOT_FOUND)
		ts_index_writer_fail(&lane->draft->writer, &ts_enomem);
	else if (number == shard->offsets.size)
		shard->offsets.data[shard->offsets.size++] = offset;
	else
		offset = shard->offsets.data[number];
	pthread_mutex_unlock(&shard->lock);
	return offset;
}

uint32_t ts_draft_name(struct ts_lane *lane, struct ts_text linkage)
{
	return intern_name(lane, lane->names, linkage);
}

uint32_t ts_draft_short_name(struct ts_lane *lane, struct ts_text name)
{
	return intern_name(lane, lane->origins, name);
}

uint32_t ts_draft_file(struct ts_lane *lane, struct ts_text path, uint32_t folder_size)
{
	if (!path.size || path.size > TS_MAX_NAME_SIZE)
		return 0;
	struct ts_draft *draft = lane->draft;
	lane->path.size = 0;
	ts_buffer_text(&lane->path, printable(lane, path));
	ts_buffer_append(&lane->path, &folder_size, sizeof(folder_size));
	pthread_mutex_lock(&draft->paths_lock);
	uint32_t number = lane->path.failed
				  ? TS_NOT_FOUND
				  : ts_string_set_add(&draft->paths, ts_buffer_view(&lane->path));
	pthread_mutex_unlock(&draft->paths_lock);
	if (number == TS_NOT_FOUND)
		ts_index_writer_fail(&draft->writer, &ts_enomem);
	return number + 1;
}

TS_DEFINE_VECTOR(file_vector, struct ts_format_file)

struct ts_error *ts_draft_finish(struct ts_draft *draft, struct ts_format_footer footer,
				 uint64_t *size_ret)
{
	struct ts_index_stream *last = draft->lanes[0].bodies;
	ts_cleanup(file_vector_deinit) struct file_vector files = { 0 };
	for (size_t i = 0; i < ts_string_set_size(&draft->paths); i++) {
		struct ts_text path = ts_string_set_get(&draft->paths, i);
		struct ts_format_file file = { ts_index_put(last, path.data, path.size),
					       path.size - sizeof(uint32_t) };
		if (!file_vector_append(&files, file))
			return &ts_enomem;
	}
	footer.tables[TS_TABLE_FILES] = ts_index_put_vector(last, &files);
	for (struct ts_lane *lane = draft->lanes; lane < draft->lanes + draft->lane_count; lane++)
		for (size_t i = 0; i < TS_ARRAY_SIZE(lane->streams); i++)
			if (&lane->streams[i] != last)
				ts_index_stream_flush(&lane->streams[i]);
	return ts_index_finish(last, footer, size_ret);
}
