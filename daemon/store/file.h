/** @file
 * A row of the catalog. */
#ifndef TS_STORED_FILE_H
#define TS_STORED_FILE_H

#include "common/digest.h"
#include "common/hash.h"
#include "daemon/store/file_info.h"

#define TS_FILE_BINARY "binary"
#define TS_FILE_TRACE "trace"

#define TS_SPACE_SIZE 72 /* With its terminator. A caller's name is no longer. */

struct ts_file {
	int64_t id;
	struct ts_digest digest;
	char *name;
	uint64_t size;
	bool keep;	  /* It is data, not cache. */
	bool own;	  /* It is in the space that was asked for. */
	bool conflicting; /* Its build-id belongs to other code. The catalog leaves this false. */
	bool is_stranded; /* It came during an outage, and only the state folder has it. */
	int64_t since;	  /* When it became data, or cache. */
	struct ts_file_info *info;

	char space[TS_SPACE_SIZE];
	/* Of the latest upload. A replica's search for a binary may give an earlier one's. */
	char owner[TS_SPACE_SIZE]; /* Empty if it is not known. */
	int64_t uploaded_at;
	uint64_t build_count; /* Of those with labels. */
	char *builds;	      /* The newest of them, as the items of a JSON array. */

	/* Of a trace: see notes.h. */
	char *title, *bindings;
	bool has_link;
	int64_t shared_at; /* 0 unless it is shared. */
};

/** Accepts NULL. */
void ts_file_destroy(struct ts_file *file);
TS_DEFINE_CLEANUP(struct ts_file *, ts_file_destroy)

/** Owns its files. */
TS_DEFINE_VECTOR(ts_file_vector, struct ts_file *)
void ts_files_deinit(struct ts_file_vector *files);
/** The first with @p digest, or NULL. */
const struct ts_file *ts_files_find(const struct ts_file_vector *files, const char *digest);

#endif
