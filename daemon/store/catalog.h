/** @file
 * The files that callers have stored. A read sees the given space and then the shared one.
 *
 * A catalog may be on a server, and be shared with other daemons. A search may then lag a second
 * behind their changes, and while a server is down it gives what it gave last. If it has no such
 * answer, the error is TS_ERROR_UNAVAILABLE. */
#ifndef TS_CATALOG_H
#define TS_CATALOG_H

#include "daemon/store/file.h"
#include "daemon/store/spool.h"

struct ts_new_file {
	const char *space, *type;
	const char *name; /* NULL keeps the one that it has. */
	bool keep;
	bool only_mends; /* If the space has it as a lost file, the row stays as it is. */
	bool is_guest; /* As data, it may use only half of what is reserved for the shared space. */
	const struct ts_file_info *info;
	const struct ts_string_set *keys; /* For ts_catalog_find_by_key(). May be NULL. */
};

/** Store a finished spool, as the newest file. Data must fit the quota, and is on disk when
 * this returns; storing it again never turns it into cache. The spool's descriptor stays usable. */
ts_must_check struct ts_error *ts_catalog_add(struct ts_store *store, struct ts_spool *spool,
					      const struct ts_new_file *file);

/** Sets @p ret to NULL if there is none, which is never out of date. */
ts_must_check struct ts_error *ts_catalog_find(struct ts_store *store, const char *space,
					       const char *type, const char *digest,
					       struct ts_file **ret);
/** Append the binaries that have @p key: the space's own first, then data, then the newest. */
ts_must_check struct ts_error *ts_catalog_find_by_key(struct ts_store *store, const char *space,
						      const char *key,
						      struct ts_file_vector *files);
/** The same, but it is never out of date that there are none. */
ts_must_check struct ts_error *ts_catalog_find_surely(struct ts_store *store, const char *space,
						      const char *key,
						      struct ts_file_vector *files);
/** Append up to @p limit files in the order of their digests, beginning after @p after. */
ts_must_check struct ts_error *ts_catalog_list(struct ts_store *store, const char *space,
					       const char *type, const char *after, size_t limit,
					       struct ts_file_vector *files);

/** Have searches see every change that is older than @p max_age. The error,
 * TS_ERROR_UNAVAILABLE, says that a server is down; with INT64_MAX, that is all that it finds out.
 */
ts_must_check struct ts_error *ts_catalog_sync(struct ts_store *store, int64_t max_age);

/** Open a file's bytes. If they are gone or damaged, the error is TS_ERROR_MISSING, and no search
 * finds the file until it is uploaded again or put back. */
ts_must_check struct ts_error *ts_catalog_open(struct ts_store *store, const struct ts_file *file,
					       int *fd_ret);
/** Hash a file's bytes now, before a caller is told that they need not be sent. Fails like
 * ts_catalog_open(). A bucket is only asked whether it has them. */
ts_must_check struct ts_error *ts_catalog_verify(struct ts_store *store,
						 const struct ts_file *file);
/** Make a file of @p space data, as if it were uploaded now. */
ts_must_check struct ts_error *ts_catalog_keep(struct ts_store *store, const char *space,
					       const struct ts_file *file);
/** Record a use, for eviction. */
void ts_catalog_touch(struct ts_store *store, const struct ts_file *file);

/** The files of one space alone that have `id` as their digest or build-id. */
struct ts_removal {
	const char *space, *type, *id; /* A NULL type is any. */
	/** May be NULL. A file whose keys are this prefix and a digest belongs to those files, and
	 * goes with the last of them, unless it has a key that begins with the other prefix. */
	const char *owner_prefix, *independent_prefix;
};

ts_must_check struct ts_error *ts_catalog_remove(struct ts_store *store,
						 const struct ts_removal *removal, bool *found_ret);

/** A number that changes whenever a binary comes or goes. */
uint64_t ts_catalog_version(struct ts_store *store);

#endif
