/** @file
 * How much data a space, and all spaces together, may hold. */
#ifndef TS_QUOTA_H
#define TS_QUOTA_H

#include "daemon/store/rows/files.h"

/** @p disk is how much more data the disk takes. */
struct ts_quota ts_quota_read(struct ts_session *session, const struct ts_limits *limits,
			      uint64_t disk, const char *space);
/** Refuse @p size more bytes unless they fit. */
ts_must_check struct ts_error *ts_quota_require(const struct ts_quota *quota, uint64_t size);
/** Fail the session unless the row fits as data, or is data already. */
void ts_quota_admit(struct ts_session *session, const struct ts_limits *limits, uint64_t disk,
		    const struct ts_new_row *row);

#endif
