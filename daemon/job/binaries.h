/** @file
 * Keeps binaries for another operation. */
#ifndef TS_JOB_BINARIES_H
#define TS_JOB_BINARIES_H

#include "daemon/job/request.h"

/** Make the files of the caller's binary @p id data of @p space, which is the caller's own or the
 * shared one, and add their digests to @p kept. What is shared already is not copied. */
ts_must_check struct ts_error *ts_keep_binary_in(struct ts_request *request, struct ts_reply *reply,
						 const char *space, const char *id,
						 const struct ts_origin *origin,
						 struct ts_string_set *kept);

#endif
