/* Takes indexes in: from the indexer, or from another daemon that shares the blobs. */
#include "common/log.h"
#include "daemon/store/indexes.h"
#include "daemon/store/internal.h"

struct ts_error *ts_indexes_add(struct ts_store *store, const char *key, const char *build_id,
				const struct ts_file_vector *files, const struct ts_file *home,
				int records_fd)
{
	struct ts_error *err = ts_indexes_insert(store, key, build_id, files, records_fd);
	ts_log_error(ts_cache_make_room(store));
	if (!err && home && ts_indexes_are_shared(store))
		ts_log_error(store->blob_ops->share_index(store, key, &home->digest, records_fd));
	return err;
}

struct ts_error *ts_indexes_fetch(struct ts_store *store, const char *key, const char *build_id,
				  const struct ts_file_vector *files)
{
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = store->blob_ops->fetch_index(store, key, &spool);
	return spool ? ts_indexes_add(store, key, build_id, files, NULL, spool->fd) : err;
}
