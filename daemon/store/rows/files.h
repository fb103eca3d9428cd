/** @file
 * The SQL that adds and finds files. Like all in this folder, it is written once for SQLite and
 * PostgreSQL. Each function works within the caller's session, and leaves its error there. */
#ifndef TS_FILE_ROWS_H
#define TS_FILE_ROWS_H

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

/** ?1 of the query is the space that is `own`. */
#define TS_FILE_COLUMNS                                                                            \
	"id, digest, name, size, keep, space = ?1 AS own, since, facts, facts_version, space, "    \
	"owner, uploaded_at, build_count, builds, title, bindings, link_id IS NOT NULL, shared_at"
/** Append what a query for TS_FILE_COLUMNS gives. */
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
	bool has_own_uploads; /* The caller adds them. */
};

/** What the row would count against a quota. */
uint64_t ts_rows_charge(const struct ts_new_row *row);
/** Add or renew the row, with its keys and its upload. The bytes must be there. */
void ts_rows_insert(struct ts_session *session, const struct ts_new_row *row);
void ts_rows_add_keys(struct ts_session *session, int64_t file, const struct ts_string_set *keys);

/** Make a file data, and start its retention anew. */
void ts_rows_keep(struct ts_session *session, const struct ts_file *file,
		  const struct ts_origin *origin);

/** Say that the bytes of @p digest are gone: cache is deleted, and data is marked and logged with
 * @p remedy. True if there is such data. */
bool ts_rows_mark_lost(struct ts_session *session, const char *digest, const char *remedy);
void ts_rows_clear_lost(struct ts_session *session, const char *digest);

/** Append what a message calls a file. Takes a row that begins with type, name and space. */
void ts_rows_append_label(struct ts_buffer *out, struct ts_query *row);
/** Append what a report calls the rows of data that have @p digest. */
void ts_rows_describe(struct ts_session *session, const char *digest, struct ts_buffer *out);
/** Whether the sums in `spaces` are those of the files. */
bool ts_rows_add_up(struct ts_session *session);

#endif
