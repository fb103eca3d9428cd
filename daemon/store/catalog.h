/** @file
 * The files that callers have stored. A read sees the given space and then the shared one. */
#ifndef TS_CATALOG_H
#define TS_CATALOG_H

#include "common/hash.h"
#include "common/json_tree.h"
#include "daemon/store/spool.h"

#define TS_FILE_BINARY "binary"
#define TS_FILE_TRACE "trace"

struct ts_file {
	int64_t id;
	struct ts_digest digest;
	char *name;
	uint64_t size;
	bool keep;	  /* It is data, not cache. */
	bool own;	  /* It is in the space that was asked for. */
	bool conflicting; /* Its build-id belongs to other code. The catalog leaves this false. */
	int64_t since;	  /* When it became data, or cache. */
	int facts_version;
	json_t *facts; /* Of a binary, what the indexer's `inspect` said. */
};

/** Accepts NULL. */
void ts_file_destroy(struct ts_file *file);
TS_DEFINE_CLEANUP(struct ts_file *, ts_file_destroy)

/** Owns its files. */
TS_DEFINE_VECTOR(ts_file_vector, struct ts_file *)
void ts_files_deinit(struct ts_file_vector *files);

struct ts_new_file {
	const char *space, *type;
	const char *name; /* NULL keeps the one that it has. */
	bool keep;
	const json_t *facts;
	int facts_version;
	const struct ts_string_set *keys; /* For ts_catalog_find_by_key(). May be NULL. */
};

/** Store a finished spool, as the newest file. Data must fit the quota, and is on disk when
 * this returns; storing it again never turns it into cache. The spool's descriptor stays usable. */
ts_must_check struct ts_error *ts_catalog_add(struct ts_store *store, struct ts_spool *spool,
					      const struct ts_new_file *file);

/** Sets @p ret to NULL if there is none. */
ts_must_check struct ts_error *ts_catalog_find(struct ts_store *store, const char *space,
					       const char *type, const char *digest,
					       struct ts_file **ret);
/** Append the binaries that have @p key: the space's own first, then data, then the newest. */
ts_must_check struct ts_error *ts_catalog_find_by_key(struct ts_store *store, const char *space,
						      const char *key,
						      struct ts_file_vector *files);
/** Append up to @p limit files in the order of their digests, beginning after @p after. */
ts_must_check struct ts_error *ts_catalog_list(struct ts_store *store, const char *space,
					       const char *type, const char *after, size_t limit,
					       struct ts_file_vector *files);

/** Open a file's bytes. If they are gone or damaged, the error is TS_ERROR_MISSING, and no search
 * finds the file until it is uploaded again or put back. */
ts_must_check struct ts_error *ts_catalog_open(struct ts_store *store, const struct ts_file *file,
					       int *fd_ret);
/** Hash a file's bytes now, before a caller is told that they need not be sent. Fails like
 * ts_catalog_open(). A replica's bucket answers for its files, so there this does nothing. */
ts_must_check struct ts_error *ts_catalog_verify(struct ts_store *store,
						 const struct ts_file *file);
/** Make a file of @p space data, as if it were uploaded now. */
ts_must_check struct ts_error *ts_catalog_keep(struct ts_store *store, const char *space,
					       const struct ts_file *file);
/** Record a use, for eviction. */
void ts_catalog_touch(struct ts_store *store, const struct ts_file *file);

/** Remove the files of @p space alone that have @p id as their digest or build-id, and the split
 * units that were sent for them alone. */
ts_must_check struct ts_error *ts_catalog_remove(struct ts_store *store, const char *space,
						 const char *type, const char *id, bool *found_ret);

/** A number that changes whenever a binary comes or goes. */
uint64_t ts_catalog_version(struct ts_store *store);

#endif
