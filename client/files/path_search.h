/** @file
 * Checks that a path which the server asks for really stands in the user's trace. */
#ifndef TS_PATH_SEARCH_H
#define TS_PATH_SEARCH_H

#include "client/files/local_file.h"

/** Whether @p path stands in @p text as a whole, and not only as a part of a longer path. It may
 * be escaped, as in JSON. */
bool ts_text_has_path(struct ts_text text, struct ts_text path);
/** The same for a file, which may be compressed, or UTF-16. */
ts_must_check struct ts_error *ts_file_has_path(const struct ts_local_file *file, const char *path,
						bool *ret);

#endif
