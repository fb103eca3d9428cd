/** @file
 * A listing of the ELF files under the --symbol-path folders. Thread-safe. */
#ifndef TS_SYMBOL_PATHS_H
#define TS_SYMBOL_PATHS_H

#include "daemon/resolve/resolver.h"

struct ts_symbol_paths;

/** @p folders are borrowed. They are first read by ts_symbol_paths_rescan(). */
ts_must_check struct ts_error *ts_symbol_paths_create(const struct ts_string_vector *folders,
						      struct ts_symbol_paths **ret);
/** Accepts NULL. */
void ts_symbol_paths_destroy(struct ts_symbol_paths *paths);

/** Bring the listing up to date, unless that would spend more than a tenth of the time on scans.
 * Only new and changed files are opened. */
ts_must_check struct ts_error *ts_symbol_paths_rescan(struct ts_symbol_paths *paths);

/** A visitor's note on a file, kept until the file changes. Zeroed at first. */
struct ts_import_record {
	struct ts_digest digest;
	struct ts_digest owner; /* The binary as whose companion it was last tried, if any. */
	bool refused;
};

typedef void ts_path_visitor(void *context, const char *path, struct ts_import_record *record);

/** Visit the files with @p key: "build-id:HEX", or for those without one, "name:BASE_NAME". */
void ts_symbol_paths_visit(struct ts_symbol_paths *paths, const char *key, ts_path_visitor *visit,
			   void *context);

#endif
