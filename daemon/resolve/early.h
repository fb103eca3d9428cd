/** @file
 * Answers for a binary that the caller has only lent, before it is digested, stored or indexed. The
 * plan is made as if its files were stored, and the indexer reads only what the addresses need.
 * Nothing of it outlives the request. */
#ifndef TS_EARLY_H
#define TS_EARLY_H

#include <sys/stat.h>

#include "daemon/resolve/resolver.h"

enum {
	TS_MAX_EARLY_ADDRESSES = 1000
};

/** A regular file, open for reading. */
struct ts_lent_file {
	int fd;
	struct stat status; /* When it came. */
};
TS_DEFINE_VECTOR(ts_lent_file_vector, struct ts_lent_file)

void ts_lent_files_deinit(struct ts_lent_file_vector *files);

struct ts_early_question {
	const char *space, *name;
	/** The binary, then its companions in the order in which they were wanted. */
	const struct ts_lent_file_vector *files;
	size_t unit_files; /* So many at the end hold split units. */
	const uint64_t *addresses;
	size_t count;
};

/** A zeroed one is empty. */
struct ts_early_index {
	struct ts_plan *plan;
	/** NULL if files are wanted, or if nothing is, then because it takes the whole index. */
	struct ts_index *index;
	struct ts_want_vector wants;
	struct ts_warnings warnings;

	struct ts_index_image image;
	json_t *summary;
};

/** Deinitialize @p early whatever the outcome. */
ts_must_check struct ts_error *ts_early_index_init(struct ts_early_index *early,
						   struct ts_resolver *resolver,
						   const struct ts_early_question *question);
void ts_early_index_deinit(struct ts_early_index *early);

#endif
