/** @file
 * Stored indexes, as compressed blocks, and the memory of which input crashed the indexer. */
#ifndef TS_INDEXES_H
#define TS_INDEXES_H

#include <stdatomic.h>

#include "common/warnings.h"
#include "daemon/store/catalog.h"

struct ts_stored_index {
	int64_t generation; /* Never used again for other bytes. */
	uint64_t image_size;
	struct ts_warnings warnings;

	struct ts_store *store;
	LIST_ENTRY(ts_stored_index) siblings;
	atomic_int pins; /* Negative once the index has been removed. */
};

/** Store what the indexer wrote to @p records_fd. Indexes made from only a part of @p files are
 * poorer, and are dropped. Daemons that share the store can fetch it for as long as the file
 * @p home is stored, unless that is NULL. */
ts_must_check struct ts_error *ts_indexes_add(struct ts_store *store, const char *key,
					      const char *build_id,
					      const struct ts_file_vector *files,
					      const struct ts_file *home, int records_fd);

/** Whether other daemons share the store's indexes. The next is only for such a store. */
bool ts_indexes_are_shared(const struct ts_store *store);
/** As ts_indexes_add(), with the index that another daemon has made, if there is one. */
ts_must_check struct ts_error *ts_indexes_fetch(struct ts_store *store, const char *key,
						const char *build_id,
						const struct ts_file_vector *files);

/** Open an index, pinned. Sets @p ret to NULL if there is none. */
ts_must_check struct ts_error *ts_indexes_open(struct ts_store *store, const char *key,
					       struct ts_stored_index **ret);
/** Accepts NULL. */
void ts_stored_index_close(struct ts_stored_index *index);

/** Keep an index from being evicted. False if it already was. */
ts_must_check bool ts_stored_index_pin(struct ts_stored_index *index);
void ts_stored_index_unpin(struct ts_stored_index *index);
/** Record a use, for eviction. */
void ts_stored_index_touch(const struct ts_stored_index *index);

/** Inflate a block of a pinned index into exactly @p size bytes. */
ts_must_check struct ts_error *ts_stored_index_read(const struct ts_stored_index *index,
						    size_t block, void *bytes, size_t size);
/** Remove a damaged index, pinned or not, so that the next request makes it anew. */
ts_must_check struct ts_error *ts_stored_index_discard(struct ts_stored_index *index);

ts_must_check struct ts_error *ts_failures_add(struct ts_store *store, const char *key,
					       const char *message);
/** The failure that is remembered under @p key, if any. */
ts_must_check struct ts_error *ts_failures_recall(struct ts_store *store, const char *key);

#endif
