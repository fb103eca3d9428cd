/** @file
 * Finds the local files that a daemon `wants` for a binary. A want only says where to look: a file
 * is offered if it is of the wanted kind and carries the right id or checksum. */
#ifndef TS_COMPANIONS_H
#define TS_COMPANIONS_H

#include "client/files/companion_ids.h"
#include "client/files/companion_paths.h"
#include "client/files/local_file.h"
#include "common/json_tree.h"

enum {
	TS_MAX_COMPANIONS_AT_ONCE = 128
};

struct ts_companion_batch {
	struct ts_local_file files[TS_MAX_COMPANIONS_AT_ONCE];
	size_t count;
};

void ts_companion_batch_deinit(struct ts_companion_batch *batch);

/** The search for one binary's companions. No want is pursued twice and no file offered twice, so
 * it comes to an end whatever the daemon says. */
struct ts_companion_search {
	const struct ts_local_file *binary; /* Borrowed. */
	struct ts_id build_id;
	struct ts_debuglink debuglink; /* Its name is empty if there is none. */
	struct ts_companion_paths paths;
	struct ts_path_list by_build_id, by_debuglink; /* Guesses at the debug file. */
	bool sought_debug_file, sought_packages;
	struct ts_string_set sought_dwz;
	struct ts_pair_set sought_dwo, offered_files;
};

/** Deinitialize @p search even after a failure. */
ts_must_check struct ts_error *ts_companion_search_init(struct ts_companion_search *search,
							const struct ts_arguments *arguments,
							const struct ts_local_file *binary);
void ts_companion_search_deinit(struct ts_companion_search *search);

/** Fill an empty @p batch with files for the array @p wants, from @p position on, which is
 * advanced. It stays empty when there are no more. A file that is in the right place but stale is
 * passed over with a warning. */
ts_must_check struct ts_error *ts_companion_search_next(struct ts_companion_search *search,
							const json_t *wants, size_t *position,
							struct ts_companion_batch *batch);

#endif
