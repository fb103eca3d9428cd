#include "daemon/store/results.h"

#include <zstd.h>

#include "daemon/store/internal.h"

/* A chore's argument. The result's bytes follow the generations. */
struct new_result {
	struct ts_digest key;
	size_t generation_count, size;
	uint64_t generations[];
};

TS_DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

static struct ts_error *insert_result(struct ts_store *store, const void *argument)
{
	const struct new_result *result = argument;
	const char *bytes = (const char *)(result->generations + result->generation_count);
	size_t size = result->size;

	ts_cleanup(ZSTD_freeCCtxp) ZSTD_CCtx *compressor = ZSTD_createCCtx();
	ts_cleanup_free char *frame = malloc(ZSTD_compressBound(size));
	if (!compressor || !frame)
		return &ts_enomem;
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, 1);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
	size = ZSTD_compress2(compressor, frame, ZSTD_compressBound(size), bytes, size);
	if (ZSTD_isError(size))
		return &ts_enomem;

	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM results WHERE key = ?", ts_sql_text(result->key.text));
	ts_execute(&session, "INSERT INTO results VALUES (NULL, ?, ?, ?, ?)",
		   ts_sql_text(result->key.text), ts_sql_int((int64_t)size),
		   ts_sql_int(ts_local_time()), ts_sql_blob(frame, size));
	int64_t id = ts_query_int(&session, "SELECT last_insert_rowid()");
	for (size_t i = 0; i < result->generation_count; i++)
		ts_execute(&session,
			   "INSERT OR IGNORE INTO result_indexes "
			   "SELECT generation, ? FROM indexes WHERE generation = ?",
			   ts_sql_int(id), ts_sql_int((int64_t)result->generations[i]));
	return ts_session_finish(&session);
}

void ts_results_add(struct ts_store *store, const struct ts_digest *key,
		    const struct ts_u64_vector *generations, struct ts_text result)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer argument = { 0 };
	struct new_result head = { *key, generations->size, result.size };
	ts_buffer_append(&argument, &head, sizeof(head));
	ts_buffer_append(&argument, generations->data, generations->size * sizeof(uint64_t));
	ts_buffer_text(&argument, result);
	if (!argument.failed && result.size <= TS_MAX_RESULT_SIZE)
		ts_housekeeper_defer(store->housekeeper, insert_result, argument.data,
				     argument.size);
}

static struct ts_error *record_use(struct ts_store *store, const void *argument)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "UPDATE results SET used_at = ? WHERE key = ?",
		   ts_sql_int(ts_local_time()), ts_sql_text(argument));
	return ts_session_finish(&session);
}

struct ts_error *ts_results_find(struct ts_store *store, const struct ts_digest *key,
				 struct ts_buffer *result)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	struct ts_query *row = ts_query(&session, "SELECT bytes FROM results WHERE key = ?",
					ts_sql_text(key->text));
	if (ts_next_row(&session, row)) {
		const void *frame = ts_column_bytes(row, 0).data;
		size_t frame_size = ts_column_bytes(row, 0).size;
		uint64_t size = ZSTD_getFrameContentSize(frame, frame_size);
		if (size <= TS_MAX_RESULT_SIZE && ts_buffer_reserve(result, size) &&
		    ZSTD_decompress(result->data, size, frame, frame_size) == size) {
			result->size = size;
			store->result_hits++;
			ts_housekeeper_defer(store->housekeeper, record_use, key, sizeof(*key));
		}
	}
	return ts_session_finish(&session);
}
