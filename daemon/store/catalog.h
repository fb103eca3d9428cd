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

/** On whose behalf a file is kept. Each member may be zero. */
struct ts_origin {
	const char *owner;  /* A caller's name. */
	const char *labels; /* As labels.h has them. */
	bool is_exempt;	    /* From the retention, with all of its build. */
	const char *trace;  /* The digest of the trace for whose bindings it is kept. */
	/** A digest. If that file is data, this one joins its builds in place of the one above. */
	const char *companion_of;
	const char *serves;	      /* A digest. This file joins that one's builds as well. */
	int64_t uploaded_at, kept_at; /* By the calendar and by the catalog's clock. 0: now. */
};

/** In microseconds since 1970. */
int64_t ts_calendar_time(void);

struct ts_new_file {
	const char *space, *type;
	const char *name; /* NULL keeps the one that it has. */
	bool keep;
	bool only_mends; /* If the space has it as a lost file, the row stays as it is. */
	bool is_guest; /* As data, it may use only half of what is reserved for the shared space. */
	const struct ts_file_info *info;
	const struct ts_string_set *keys; /* For ts_catalog_find_by_key(). May be NULL. */
	const struct ts_origin *origin;	  /* Of data. May be NULL. */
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
/** Make a file data, as if it were uploaded now. */
ts_must_check struct ts_error *ts_catalog_keep(struct ts_store *store, const struct ts_file *file,
					       const struct ts_origin *origin);
/** Record a use, for eviction. */
void ts_catalog_touch(struct ts_store *store, const struct ts_file *file);

enum {
	TS_MAX_REPORTED_FILES = 1000
};

struct ts_removed_file {
	struct ts_digest digest;
	char name[256];
	uint64_t size;
	bool is_deleted; /* Else another upload holds it. */
};
TS_DEFINE_VECTOR(ts_removed_file_vector, struct ts_removed_file)

/** What removals did, or would do. Deinitialize its vector. */
struct ts_removal_report {
	bool is_dry_run; /* Set by the caller. */
	uint64_t builds, deleted_files, kept_files, freed_bytes;
	struct ts_removed_file_vector files;
};

/** The files of one space alone that have `id` as their digest or build-id. */
struct ts_removal {
	const char *space, *type, *id; /* A NULL type is any. */
	/** May be NULL. A file whose keys are this prefix and a digest belongs to those files, and
	 * goes with the last of them, unless it has a key that begins with the other prefix. */
	const char *owner_prefix, *independent_prefix;
	bool spares_common_files;	  /* One that several builds have is TS_ERROR_IN_USE. */
	struct ts_removal_report *report; /* Is added to. May be NULL. */
};

ts_must_check struct ts_error *ts_catalog_remove(struct ts_store *store,
						 const struct ts_removal *removal, bool *found_ret);

/** A number that changes whenever a binary comes or goes. */
uint64_t ts_catalog_version(struct ts_store *store);

#endif
