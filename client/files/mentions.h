/** @file
 * Checks that a path which the server asks for really stands in the user's trace. */
#ifndef TS_MENTIONS_H
#define TS_MENTIONS_H

#include "client/files/local_file.h"

/** Whether a file that begins with @p head is gzip or zstd, which the daemon inflates. */
bool ts_is_compressed(struct ts_text head);

/** Whether @p path stands in @p text as a whole, and not only as a part of a longer path. */
bool ts_text_mentions(struct ts_text text, struct ts_text path);
/** The same for a file, which may be compressed. */
ts_must_check struct ts_error *ts_local_file_mentions(const struct ts_local_file *file,
						      const char *path, bool *ret);

#endif
