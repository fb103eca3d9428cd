/* Tries what the daemon must be allowed to do, before any user's request depends on it. */
#include "daemon/s3/request.h"

#define TRIAL_NAME "permission-check"

struct ts_error *ts_s3_check_listing(struct ts_s3 *s3, enum ts_s3_retries retries)
{
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = { .prefix = TRIAL_NAME,
									  .retries = retries };
	return s3->works[TS_S3_LIST] ? NULL : ts_s3_list_page(s3, &listing);
}

static struct ts_error *try_method(struct ts_s3 *s3, const char *method, enum ts_s3_retries retries)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = { .method = method,
									  .name = TRIAL_NAME,
									  .retries = retries };
	return ts_error_unless(ts_s3_perform(s3, &request), TS_ERROR_NOT_FOUND);
}

struct ts_error *ts_s3_check_permissions(struct ts_s3 *s3, enum ts_s3_retries retries)
{
	bool writes = !s3->works[TS_S3_PUT];
	struct ts_error *err;
	if ((err = ts_s3_check_listing(s3, retries)) ||
	    (writes && (err = try_method(s3, "PUT", retries))))
		return err;
	return writes || !s3->works[TS_S3_DELETE] ? try_method(s3, "DELETE", retries) : NULL;
}
