/** @file
 * The index while it is made: each distinct name and path is stored once, whichever thread meets it
 * first. Threads share the builder, and each writes through a writer of its own. A failure is kept
 * by `output`; until it is reported, the functions here return 0. */
#ifndef TS_INDEXER_BUILDER_H
#define TS_INDEXER_BUILDER_H

#include "common/hash.h"
#include "common/parallel.h"
#include "daemon/index/writer.h"

enum {
	TS_NAME_SHARDS = 64,
	/** A longer name or path counts as unknown. */
	TS_MAX_NAME_SIZE = 4 << 20,
};

struct ts_thread_writer {
	struct ts_builder *builder;
	/** Apart, so that a lookup loads no mangled names or declarations unless it wants them. */
	struct ts_index_stream *bodies, *names, *linkage_names, *declarations;
	struct ts_index_stream streams[4];
	struct ts_buffer clean, demangled, path;
} __attribute__((aligned(64)));

struct ts_builder {
	struct ts_thread_writer writers[TS_MAX_THREADS];
	size_t writer_count;
	struct ts_index_writer output;
	struct ts_name_shard {
		pthread_mutex_t lock;
		struct ts_pair_set hashes;
		struct ts_u32_vector offsets;
	} shards[TS_NAME_SHARDS];
	pthread_mutex_t paths_lock;
	struct ts_string_set paths; /* Each with its folder's size behind it. */
};

/** A @p small index has one writer of one stream, so that it fills as few blocks as can be. */
void ts_builder_init(struct ts_builder *builder, int fd, bool small);
void ts_builder_deinit(struct ts_builder *builder);

/** Note that memory has run out. */
void ts_builder_fail(struct ts_thread_writer *writer);

/** The offset of the name that the linker spells so. 0 for an empty one. */
uint32_t ts_builder_name(struct ts_thread_writer *writer, struct ts_text linkage);
/** The offset of a name as the source spells it, without scope or parameters. */
uint32_t ts_builder_short_name(struct ts_thread_writer *writer, struct ts_text name);
/** The number of the file with that path, of which @p folder_size bytes are the build folder and
 * its slash. 0 for an empty one. */
uint32_t ts_builder_file(struct ts_thread_writer *writer, struct ts_text path,
			 uint32_t folder_size);

/** Write the paths and @p footer, once every thread is done. */
ts_must_check struct ts_error *
ts_builder_finish(struct ts_builder *builder, struct ts_format_footer footer, uint64_t *size_ret);

#endif
