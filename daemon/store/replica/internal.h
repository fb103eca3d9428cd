/** @file
 * What the files of the replica share with one another. */
#ifndef TS_REPLICA_INTERNAL_H
#define TS_REPLICA_INTERNAL_H

#include "common/clock.h"
#include "daemon/s3/s3.h"
#include "daemon/store/backup.h"
#include "daemon/store/internal.h"
#include "daemon/store/replica/postgres.h"
#include "daemon/store/replica/replica.h"

/* In microseconds, as the catalog's times are. */
#define TS_CATALOG_SECOND INT64_C(1000000)
#define TS_CATALOG_HOUR (3600 * TS_CATALOG_SECOND)

#define TS_FILES_FOLDER "files/"

/** What the bucket's object `format` says. */
enum ts_bucket_format {
	TS_FORMAT_UNREAD,
	TS_FORMAT_ABSENT,
	TS_FORMAT_1,
	TS_FORMAT_1_TO_2,
	TS_FORMAT_2,
	TS_FORMAT_UNKNOWN,
};

/** A command such as --check has only the servers, and no store. */
struct ts_replica {
	const struct ts_store_settings *settings;
	struct ts_database *database;
	struct ts_s3 *s3;
	_Atomic enum ts_bucket_format format;
	_Atomic int64_t database_id, bucket_id; /* Of the store that each belongs to, or 0. */

	struct ts_store *store;
	struct ts_database *cache; /* catalog-cache.db */
	pthread_mutex_t sync_lock;
	int64_t sync_failed_at;	   /* Under that lock. */
	_Atomic int64_t synced_at; /* When the latest reading of the changes began, by ts_now(). */
	_Atomic int64_t down_at;   /* When a server was last seen to be down. */
	atomic_bool has_stranded_files;
	atomic_uint_fast64_t invalidations;
	atomic_bool cache_is_behind; /* It could not be told of a change. */

	struct ts_housekeeper *upkeep, *bucket_watcher, *database_watcher;
	int64_t review_at;	   /* Of the upkeep. */
	bool has_limits, was_down; /* Of the database's watcher. */

	pthread_mutex_t lock;
	struct ts_limits limits; /* As last read. */
};

/* servers.c */

/** Sends nothing yet. Without --object-store, `s3` is NULL. */
ts_must_check struct ts_error *ts_replica_create(const struct ts_store_settings *settings,
						 struct ts_replica **ret);
TS_DEFINE_CLEANUP(struct ts_replica *, ts_replica_destroy)
/** As ts_postgres_connect(). */
ts_must_check struct ts_error *ts_replica_connect(struct ts_replica *replica, bool migrates,
						  bool *refused_ret);
ts_must_check struct ts_error *ts_format_read(struct ts_replica *replica,
					      enum ts_s3_retries retries);
ts_must_check struct ts_error *ts_format_write(struct ts_replica *replica,
					       enum ts_bucket_format format);
/** Read the format, and write it if bucket and database are both new. */
ts_must_check struct ts_error *ts_format_claim(struct ts_replica *replica,
					       enum ts_s3_retries retries);
/** An error if the bucket is known not to go with this daemon and its database. */
ts_must_check struct ts_error *ts_format_check(const struct ts_replica *replica);
/** An error unless both servers are up, and belong together. It does not wait. */
ts_must_check struct ts_error *ts_replica_require_servers(const struct ts_replica *replica);
/** Call it after retiring objects. */
void ts_replica_wake_upkeep(struct ts_replica *replica);

/* limits.c */

#define TS_LIMIT_COLUMNS "data_limit, total_data_limit, retention, cache_age, cache_limit"
/** From a row that begins with TS_LIMIT_COLUMNS. */
struct ts_limits ts_limits_of(struct ts_query *row);
struct ts_limits ts_limits_read(struct ts_session *session);
/** As last read. */
struct ts_limits ts_limits_recall(struct ts_replica *replica);
/** Give a database without limits those of the settings, and log the flags that it overrules. */
ts_must_check struct ts_error *ts_limits_adopt(struct ts_replica *replica);

/* catalog_cache.c */

/** Take in the changes up to @p time, of ts_now(), unless that has been done. */
ts_must_check struct ts_error *ts_changes_follow(struct ts_replica *replica, int64_t time);
/** As ts_rows_search() in the database, but mostly without it. */
ts_must_check struct ts_error *ts_cached_search(struct ts_replica *replica,
						const struct ts_search *search,
						struct ts_file_vector *files);
/** Repeat some of the searches that have changed, so that no request has to. */
ts_must_check struct ts_error *ts_cached_searches_renew(struct ts_replica *replica);
ts_must_check struct ts_error *ts_cached_searches_trim(struct ts_replica *replica);

/* objects.c */

extern const struct ts_blob_ops ts_replica_blobs;

struct ts_object_name {
	char text[1024];
};

/** A file's bytes on their way into the bucket. Set the first members, and zero the rest. */
struct ts_new_copy {
	const struct ts_digest *digest;
	int fd;
	uint64_t size;
	bool is_sent_anyway; /* Or the time would tell its sender that another space has it. */

	struct ts_object_name sent, vanished;
};

/** Writes the rows that name a copy, in the transaction that makes it live. */
typedef void ts_row_writer(struct ts_session *session, const void *context);
/** On success, the bucket has the bytes and the rows are committed. */
ts_must_check struct ts_error *ts_objects_add(struct ts_replica *replica, struct ts_new_copy *copy,
					      ts_row_writer *write_rows, const void *context);
ts_must_check struct ts_error *ts_objects_add_index(struct ts_replica *replica, const char *key,
						    const struct ts_digest *home, int records_fd);
/** For a migration: mark the files with @p digest as lost unless they have a live copy. */
void ts_objects_note_if_lost(struct ts_session *session, const char *digest);
/** Keep a finished spool in the state folder, as a copy of what the bucket has. */
void ts_objects_cache(struct ts_store *store, struct ts_spool *spool);
/** Delete the objects that are retired or abandoned. */
ts_must_check struct ts_error *ts_objects_collect(struct ts_replica *replica);
/** Look for some of the lost objects whose time has come. @p has_lost_ret: are there any? */
ts_must_check struct ts_error *ts_objects_recover(struct ts_replica *replica, bool *has_lost_ret);

/* catalog.c */

extern const struct ts_catalog_ops ts_replica_catalog;

/** Note in catalog.db that the folder is a replica's. */
void ts_replica_claim_folder(struct ts_session *session, const struct ts_store_settings *settings);

/** Removes what has expired. */
ts_tidy_function ts_replica_upkeep;

/** Enter the records of a bucket of format 1, and make it one of format 2. */
ts_must_check struct ts_error *ts_format1_migrate(struct ts_replica *replica);

#endif
