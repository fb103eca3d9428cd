#include "daemon/store/indexes.h"

#include <limits.h>
#include <zstd.h>

#include "common/file.h"
#include "daemon/index/protocol.h"
#include "daemon/store/internal.h"

enum {
	MAX_RECORD_SIZE = 1 << 20,
	REMOVED = INT_MIN / 2
};

static struct ts_error *bad_output(void)
{
	return ts_error_format(TS_ERROR_INDEXER_FAILED, "the indexer's output is incomplete");
}

static struct ts_error *read_exactly(int fd, void *bytes, size_t size, uint64_t *offset)
{
	size_t count;
	struct ts_error *err = ts_read_at(fd, bytes, size, *offset, "the new index", &count);
	*offset += size;
	return err ? err : count < size ? bad_output() : NULL;
}

static struct ts_error *read_record(int fd, uint64_t *offset, struct ts_index_record *record,
				    char *bytes)
{
	struct ts_error *err = read_exactly(fd, record, sizeof(*record), offset);
	if (err)
		return err;
	if (record->size >= MAX_RECORD_SIZE)
		return bad_output();
	bytes[record->size] = '\0';
	return read_exactly(fd, bytes, record->size, offset);
}

static void insert_records(struct ts_session *session, int64_t generation, int fd)
{
	ts_cleanup_free char *bytes = malloc(MAX_RECORD_SIZE);
	if (!bytes)
		ts_session_fail(session, &ts_enomem);
	for (uint64_t offset = 0; bytes && !session->error;) {
		struct ts_index_record record = { 0 };
		ts_session_fail(session, read_record(fd, &offset, &record, bytes));
		if (record.block == TS_INDEX_SUMMARY) {
			ts_execute(session,
				   "UPDATE indexes SET summary = ?, size = ? WHERE generation = ?",
				   ts_sql_text(bytes), ts_sql_int((int64_t)offset),
				   ts_sql_int(generation));
			return;
		}
		ts_execute(session, "INSERT INTO index_blocks VALUES (?, ?, ?)",
			   ts_sql_int(generation), ts_sql_int(record.block),
			   ts_sql_blob(bytes, record.size));
	}
}

/* Takes the generations that a query returns. */
static struct ts_error *finish_and_drop(struct ts_store *store, struct ts_session *session,
					struct ts_query *row)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector generations = { 0 };
	ts_collect_ints(session, row, &generations);
	struct ts_error *err = ts_session_finish(session);
	for (size_t i = 0; !err && i < generations.size; i++)
		err = ts_indexes_drop(store, (int64_t)generations.data[i]);
	return err;
}

bool ts_indexes_are_shared(const struct ts_store *store)
{
	return store->blob_ops->fetch_index;
}

struct ts_error *ts_indexes_insert(struct ts_store *store, const char *key, const char *build_id,
				   const struct ts_file_vector *files, int records_fd)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "INSERT INTO indexes VALUES (NULL, ?, ?, '', 0, ?)", ts_sql_text(key),
		   ts_sql_text(build_id), ts_sql_int(ts_local_time()));
	int64_t generation = ts_query_int(&session, "SELECT last_insert_rowid()");
	ts_vector_for_each (file, files)
		ts_execute(&session, "INSERT OR IGNORE INTO index_files VALUES (?, ?)",
			   ts_sql_text((*file)->digest.text), ts_sql_int(generation));
	insert_records(&session, generation, records_fd);
	ts_housekeeper_note_write(store->housekeeper);
	struct ts_query *poorer = ts_query(
		&session,
		"SELECT old.generation FROM index_files AS new JOIN index_files AS old USING "
		"(digest) "
		"WHERE new.generation = ?1 AND old.generation != ?1 GROUP BY old.generation HAVING "
		"count(*) = (SELECT count(*) FROM index_files WHERE generation = old.generation) "
		"AND count(*) < (SELECT count(*) FROM index_files WHERE generation = ?1)",
		ts_sql_int(generation));
	return finish_and_drop(store, &session, poorer);
}

struct ts_error *ts_indexes_drop_made_from(struct ts_store *store, const char *digest)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	struct ts_query *row =
		ts_query(&session, "SELECT generation FROM index_files WHERE digest = ?",
			 ts_sql_text(digest));
	return finish_and_drop(store, &session, row);
}

/* Marks the handles of an index as removed, unless one is pinned. */
static bool close_to_readers(struct ts_store *store, int64_t generation, bool even_pinned)
{
	for (struct ts_stored_index *index = LIST_FIRST(&store->open_indexes); index;
	     index = LIST_NEXT(index, siblings)) {
		int pins = 0;
		if (index->generation != generation ||
		    atomic_compare_exchange_strong(&index->pins, &pins, REMOVED) || pins < 0)
			continue;
		if (!even_pinned)
			return false;
		index->pins += REMOVED;
	}
	return true;
}

static struct ts_error *drop(struct ts_store *store, int64_t generation, bool even_pinned)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	TS_HOLD(&store->removal_lock);
	pthread_mutex_lock(&store->open_indexes_lock);
	bool unused = close_to_readers(store, generation, even_pinned);
	pthread_mutex_unlock(&store->open_indexes_lock);
	if (unused)
		ts_execute(&session, "DELETE FROM indexes WHERE generation = ?",
			   ts_sql_int(generation));
	return ts_session_finish(&session);
}

struct ts_error *ts_indexes_drop(struct ts_store *store, int64_t generation)
{
	return drop(store, generation, false);
}

struct ts_error *ts_stored_index_discard(struct ts_stored_index *index)
{
	struct ts_error *err = drop(index->store, index->generation, true);
	index->store->discarded_indexes++;
	return err;
}

/* A summary that makes no sense leaves a size of 0, which the index's reader calls damaged. */
static struct ts_error *read_summary(struct ts_stored_index *index, const char *text)
{
	ts_cleanup_json json_t *summary = NULL;
	struct ts_error *err = ts_json_parse(ts_text_of(text), NULL, NULL, &summary);
	index->image_size = json_integer_value(json_object_get(summary, "size"));
	size_t i;
	const json_t *warning;
	json_array_foreach (json_object_get(summary, "warnings"), i, warning)
		if (json_is_string(warning))
			ts_warn(&index->warnings, "%s", json_string_value(warning));
	return err;
}

struct ts_error *ts_indexes_open(struct ts_store *store, const char *key,
				 struct ts_stored_index **ret)
{
	struct ts_stored_index *index = malloc(sizeof(*index));
	if (!index)
		return &ts_enomem;
	*index = (struct ts_stored_index){ .store = store, .pins = 1 };

	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	TS_HOLD(&store->removal_lock);
	struct ts_query *row =
		ts_query(&session, "SELECT generation, summary FROM indexes WHERE key = ?",
			 ts_sql_text(key));
	bool found = ts_next_row(&session, row);
	if (found)
		ts_session_fail(&session, read_summary(index, ts_column_text(row, 1)));
	if ((found &= !session.error)) {
		index->generation = ts_column_int(row, 0);
		pthread_mutex_lock(&store->open_indexes_lock);
		LIST_INSERT_HEAD(&store->open_indexes, index, siblings);
		pthread_mutex_unlock(&store->open_indexes_lock);
	} else {
		free(index);
	}
	*ret = found ? index : NULL;
	return ts_session_finish(&session);
}

void ts_stored_index_close(struct ts_stored_index *index)
{
	if (!index)
		return;
	TS_HOLD(&index->store->open_indexes_lock);
	LIST_REMOVE(index, siblings);
	ts_warnings_deinit(&index->warnings);
	free(index);
}

bool ts_stored_index_pin(struct ts_stored_index *index)
{
	if (index->pins++ >= 0)
		return true;
	index->pins--;
	return false;
}

void ts_stored_index_unpin(struct ts_stored_index *index)
{
	index->pins--;
}

static struct ts_error *record_use(struct ts_store *store, const void *argument)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "UPDATE indexes SET used_at = ? WHERE generation = ?",
		   ts_sql_int(ts_local_time()), ts_sql_int(*(const int64_t *)argument));
	return ts_session_finish(&session);
}

void ts_stored_index_touch(const struct ts_stored_index *index)
{
	ts_housekeeper_defer(index->store->housekeeper, record_use, &index->generation,
			     sizeof(index->generation));
}

struct ts_error *ts_stored_index_read(const struct ts_stored_index *index, size_t block,
				      void *bytes, size_t size)
{
	struct ts_session session = ts_session_begin(index->store->cache, TS_SESSION_READ);
	struct ts_query *row = ts_query(
		&session, "SELECT bytes FROM index_blocks WHERE generation = ? AND number = ?",
		ts_sql_int(index->generation), ts_sql_int((int64_t)block));
	const void *frame = ts_next_row(&session, row) ? ts_column_bytes(row, 0).data : NULL;
	if (!frame || ZSTD_decompress(bytes, size, frame, ts_column_bytes(row, 0).size) != size)
		ts_session_fail(&session, ts_error_format(TS_ERROR_DAMAGED,
							  "block %zu of a stored index is damaged; "
							  "try again, and it is made anew",
							  block));
	return ts_session_finish(&session);
}

struct ts_error *ts_failures_add(struct ts_store *store, const char *key, const char *message)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "INSERT OR REPLACE INTO failures VALUES (?, ?, ?)", ts_sql_text(key),
		   ts_sql_text(message), ts_sql_int(ts_local_time()));
	return ts_session_finish(&session);
}

struct ts_error *ts_failures_recall(struct ts_store *store, const char *key)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	struct ts_query *row =
		ts_query(&session, "SELECT message FROM failures WHERE key = ?", ts_sql_text(key));
	if (ts_next_row(&session, row))
		ts_session_fail(&session, ts_error_format(TS_ERROR_INDEXER_FAILED, "%s",
							  ts_column_text(row, 0)));
	return ts_session_finish(&session);
}
