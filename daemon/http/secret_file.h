/** @file
 * Reads a file of tokens or a private key, and leaves no copy of it in freed memory. */
#ifndef TS_SECRET_FILE_H
#define TS_SECRET_FILE_H

#include "common/buffer.h"

/** Fill the empty @p text from the file that @p flag named. A file that every user can change is
 * refused, and one that every user can read gets a warning in the log. */
ts_must_check struct ts_error *ts_secret_file_read(const char *flag, const char *path,
						   struct ts_buffer *text);
void ts_secret_file_wipe(struct ts_buffer *text);

#endif
