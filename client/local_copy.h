/** @file
 * A stream as a local file, when its beginning has been read already. */
#ifndef TS_LOCAL_COPY_H
#define TS_LOCAL_COPY_H

#include "client/local_file.h"

/** Copy @p head and the rest of @p from, which is -1 if there is none, to an unnamed file. */
ts_must_check struct ts_error *ts_local_file_copy(int from, const char *name, struct ts_text head,
						  struct ts_local_file *ret);

#endif
