/** @file
 * What the files of the replica share with one another. */
#ifndef TS_REPLICA_INTERNAL_H
#define TS_REPLICA_INTERNAL_H

#include "daemon/store/internal.h"
#include "daemon/store/replica/holdings.h"
#include "daemon/store/replica/hooks.h"
#include "daemon/store/replica/replica.h"

/* In microseconds, as the bucket's times are. */
#define TS_HOUR (INT64_C(3600) * 1000000)
#define TS_DAY (24 * TS_HOUR)
/** What is younger may belong to an upload that is still under way. */
#define TS_UPLOAD_GRACE TS_HOUR

enum {
	TS_LOOK_SLOTS = 1 << 16,
	/** A bad download may be the network's fault, and a vanished one another replica's. */
	TS_MAX_READ_ATTEMPTS = 3
};

TS_DEFINE_VECTOR(ts_tally_vector, struct ts_tally)

struct ts_census {
	struct ts_string_set spaces;
	struct ts_tally_vector tallies; /* Under the numbers of `spaces`. */
};

struct ts_replica {
	struct ts_store *store;
	struct ts_s3 *s3;
	_Atomic int64_t latest_time; /* Of any record that was seen or written. */
	atomic_bool has_other_format;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_t threads[3];
	size_t thread_count;
	bool stopping;

	struct ts_census census;
	int64_t census_began_at, census_duration;
	bool census_wanted;

	/** When the latest look at each file and key began. One that is lost only costs a look. */
	pthread_mutex_t looks_lock;
	struct ts_look {
		uint64_t subject;
		int64_t began_at;
	} looks[TS_LOOK_SLOTS];
};

/** Connect to the bucket, whatever the folder holds. */
ts_must_check struct ts_error *ts_replica_create(struct ts_store *store, struct ts_replica **ret);
/** Note in the catalog that the folder is a replica's. */
void ts_replica_claim_folder(const struct ts_replica *replica, struct ts_session *session);
/** Sleep. False once the replica stops. */
bool ts_replica_pause(struct ts_replica *replica, int64_t duration);
ts_must_check struct ts_error *ts_replica_check_format(const struct ts_replica *replica);

/** A time for a new record. It is later than all that were seen, so that a slow clock cannot make
 * an upload older than one that it followed. */
int64_t ts_replica_next_time(struct ts_replica *replica);
void ts_replica_note_time(struct ts_replica *replica, int64_t time);

/** When the latest look at a file (by its type and digest) or a key began, or 0. */
int64_t ts_looks_recall(struct ts_replica *replica, const char *space, const char *kind,
			const char *name);
void ts_looks_note(struct ts_replica *replica, const char *space, const char *kind,
		   const char *name, int64_t began_at);

/** Make the catalog's rows for the space and the shared one agree with @p holdings. @p known is the
 * object of a record, which then need not be read; it may be empty. */
ts_must_check struct ts_error *ts_mirror_holdings(struct ts_replica *replica,
						  const struct ts_holdings *holdings,
						  const char *space, const char *type,
						  struct ts_text known);
/** List a file's holdings and mirror them. */
ts_must_check struct ts_error *ts_mirror_file(struct ts_replica *replica, const char *space,
					      const char *type, const char *digest,
					      enum ts_s3_patience patience);
/** Whether the catalog has a row that already takes this entry or pointer into account. */
bool ts_mirror_knows(struct ts_replica *replica, const struct ts_record *record);
/** Drop the rows that nobody has asked about for long. */
ts_must_check struct ts_error *ts_mirror_prune(struct ts_replica *replica);
/** Say that a binary's rows have changed. */
void ts_mirror_note_change(struct ts_store *store);
/** Add the keys that the catalog knows a file to have. */
ts_must_check struct ts_error *ts_mirror_keys(struct ts_store *store, int64_t file,
					      struct ts_string_set *keys);

struct ts_publication {
	struct ts_record record; /* But for its checksum. A time of 0 stands for now. */
	const char *name;
	const json_t *facts;
	int facts_version;
	const struct ts_string_set *keys; /* May be NULL. */
	int fd;				  /* The bytes. Negative if the bucket must have them. */
};

/** Put a record into the bucket, with all that it needs. @p holdings, of its digest, are read
 * before and are up to date afterwards. @p body is left with the record's object. */
ts_must_check struct ts_error *ts_publish(struct ts_replica *replica,
					  struct ts_publication *publication,
					  struct ts_holdings *holdings, struct ts_buffer *body);
/** If @p key ties a split unit to one binary, make that the record's owner. */
bool ts_record_take_owner(struct ts_record *record, const char *key);

/** @p checksum is a digest or its start. The error is TS_ERROR_DAMAGED if the object lacks it. */
ts_must_check struct ts_error *ts_replica_download(struct ts_replica *replica, const char *name,
						   const char *checksum, struct ts_spool **ret);
/** Move a finished spool into files/, as cache. */
ts_must_check struct ts_error *ts_replica_cache_bytes(struct ts_store *store,
						      struct ts_spool *spool);
/** A binary with that digest that is data in any space. Sets @p ret to NULL if there is none. */
ts_must_check struct ts_error *ts_migration_find(struct ts_store *store, const char *digest,
						 struct ts_file **ret);
/** Share the indexes of all data. */
ts_must_check struct ts_error *ts_replica_share_stored_indexes(struct ts_replica *replica);

/** Count a change of this replica's at once. */
void ts_census_note(struct ts_replica *replica, const char *space, const char *type,
		    const struct ts_standing *before, const struct ts_standing *after);
void ts_census_deinit(struct ts_census *census);

/* The replica's threads, whose argument it is. */
void *ts_census_thread(void *argument);
void *ts_sweep_thread(void *argument);

#endif
