/** @file
 * The catalog's SQL, written once for SQLite and PostgreSQL. Each function works within the
 * caller's session, and leaves its error there. */
#ifndef TS_ROWS_H
#define TS_ROWS_H

#include "daemon/store/catalog.h"
#include "daemon/store/database.h"

/** For the files that a space can read: those with a key, or the one with a digest. */
struct ts_search {
	const char *space;
	const char *type; /* NULL for a key. */
	const char *key;  /* Or the digest. */
};

void ts_rows_search(struct ts_session *session, const struct ts_search *search,
		    struct ts_file_vector *files);
void ts_rows_list(struct ts_session *session, const char *space, const char *type,
		  const char *after, size_t limit, struct ts_file_vector *files);
/** Append what a query gives: id, digest, name, size, keep, own, since, facts, facts_version. */
void ts_rows_read_files(struct ts_session *session, struct ts_query *row,
			struct ts_file_vector *files);
/** Fill in the members that count files and data. */
void ts_rows_count(struct ts_session *session, const char *space, struct ts_store_usage *usage);

struct ts_new_row {
	const struct ts_new_file *file;
	struct ts_digest digest;
	uint64_t size;
	int64_t since, stored_at, used_at, kept_at; /* 0: now. */
	int64_t id;	      /* Set in place of the type, if the row is there. */
	bool has_exact_times; /* As a backup's row, which a later removal must be seen to cover. */
};

/** What the row would count against a quota. */
uint64_t ts_rows_charge(const struct ts_new_row *row);
/** Add or renew the row, with its keys. The bytes must be there. */
void ts_rows_insert(struct ts_session *session, const struct ts_new_row *row);
void ts_rows_add_keys(struct ts_session *session, int64_t file, const struct ts_string_set *keys);

/** A row with its keys, on its way to another catalog. It points into itself. */
struct ts_whole_row {
	struct ts_new_row row;	     /* As data. */
	struct ts_file_vector files; /* Just this one. */
	struct ts_new_file file;
	struct ts_string_set keys;
	char space[80], type[16];
};

/** Fills the zeroed @p whole. The error is TS_ERROR_MISSING if there is no such row. */
void ts_rows_read_whole(struct ts_session *session, int64_t id, struct ts_whole_row *whole);
void ts_whole_row_deinit(struct ts_whole_row *whole);

/** Make a file data, and start its retention anew. */
void ts_rows_keep(struct ts_session *session, const struct ts_file *file);

/** Delete the rows whose id and digest a query gives, and add those digests to @p digests, which
 * may be NULL. Data goes on record as removed on purpose. False if there are none. */
bool ts_rows_delete(struct ts_session *session, struct ts_query *row,
		    struct ts_string_set *digests);
bool ts_rows_remove(struct ts_session *session, const struct ts_removal *removal,
		    struct ts_string_set *digests);
/** Delete some of the data that is older than @p retention, and add a line about each to @p log. */
void ts_rows_expire(struct ts_session *session, int64_t retention, struct ts_string_set *digests,
		    struct ts_buffer *log);
/** Call it once the data is gone. */
void ts_log_expiry(const struct ts_buffer *log);
/** Bound the record of removals, by forgetting the oldest. */
void ts_rows_trim_removals(struct ts_session *session);

/** Say that the bytes of @p digest are gone: cache is deleted, and data is marked and logged with
 * @p remedy. True if there is such data. */
bool ts_rows_mark_lost(struct ts_session *session, const char *digest, const char *remedy);
void ts_rows_clear_lost(struct ts_session *session, const char *digest);

/** Append what a report calls the rows of data that have @p digest. */
void ts_rows_describe(struct ts_session *session, const char *digest, struct ts_buffer *out);
/** Whether the sums in `spaces` are those of the files. */
bool ts_rows_add_up(struct ts_session *session);

#endif
