/** @file
 * The two interfaces behind catalog.h and indexes.h. A single daemon's are in local.c, and a
 * replica's in replica/. Only store.c knows which of them run.
 *
 * Both keep one rule: bytes are written before the row that names them, and removed after it. */
#ifndef TS_BACKEND_H
#define TS_BACKEND_H

#include "daemon/store/rows/files.h"
#include "daemon/store/rows/removals.h"

/** Changes rows, and adds the digests of those that it deletes to @p digests, unless that is NULL.
 */
typedef void ts_row_changer(struct ts_session *session, void *context,
			    struct ts_string_set *digests);

/** Who has which files. Each is what catalog.h has under that name, unless it says otherwise. */
struct ts_catalog_ops {
	struct ts_error *(*search)(struct ts_store *store, const struct ts_search *search,
				   struct ts_file_vector *files);
	struct ts_error *(*add)(struct ts_store *store, struct ts_spool *spool,
				const struct ts_new_file *file);
	struct ts_error *(*keep)(struct ts_store *store, const struct ts_file *file,
				 const struct ts_origin *origin);
	/** One durable transaction that adds no bytes. Searches see it at once. */
	struct ts_error *(*change)(struct ts_store *store, ts_row_changer *change, void *context);
	struct ts_error *(*remove)(struct ts_store *store, const struct ts_removal *removal,
				   bool *found_ret);
	struct ts_error *(*read_quota)(struct ts_store *store, const char *space,
				       struct ts_quota *ret);
	/** Fill in the members about files, data and their limits. */
	struct ts_error *(*count)(struct ts_store *store, const char *space,
				  struct ts_store_usage *usage);
	/** Called by the housekeeper after writes, and at least once a minute. */
	void (*tidy)(struct ts_store *store);

	/* NULL where no other process shares the catalog. */
	struct ts_error *(*sync)(struct ts_store *store, int64_t max_age);
	/** An error if the catalog is known to belong to other blobs. */
	struct ts_error *(*check)(struct ts_store *store);
};

/** Bytes by digest. */
struct ts_blob_ops {
	struct ts_error *(*open)(struct ts_store *store, const struct ts_file *file, int *fd_ret);
	struct ts_error *(*verify)(struct ts_store *store, const struct ts_file *file);

	/* NULL where no other process shares the blobs. */
	/** Sets @p ret to NULL if there is none. */
	struct ts_error *(*fetch_index)(struct ts_store *store, const char *key,
					struct ts_spool **ret);
	/** The index goes when the file @p home does. */
	struct ts_error *(*share_index)(struct ts_store *store, const char *key,
					const struct ts_digest *home, int records_fd);
};

extern const struct ts_catalog_ops ts_local_catalog;
extern const struct ts_blob_ops ts_local_blobs;

#endif
