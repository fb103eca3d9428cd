/* Tries what the daemon must be allowed to do, before any user's request depends on it. */
#include "daemon/s3/request.h"

#define TRIAL_NAME "permission-check"

struct ts_error *ts_s3_check_permissions(struct ts_s3 *s3, enum ts_s3_retries retries)
{
	bool writes = !s3->works[TS_S3_PUT], found;
	struct ts_error *err;
	if ((!s3->works[TS_S3_LIST] && (err = ts_s3_has_prefix(s3, TRIAL_NAME, retries, &found))) ||
	    (writes && (err = ts_s3_put_text(s3, TRIAL_NAME, retries, TS_TEXT("")))))
		return err;
	return writes || !s3->works[TS_S3_DELETE] ? ts_s3_delete(s3, TRIAL_NAME, retries) : NULL;
}
