/** @file
 * Where a bucket is, and the URLs of its objects. */
#ifndef TS_S3_ADDRESS_H
#define TS_S3_ADDRESS_H

#include "common/buffer.h"

struct ts_s3_address {
	char bucket_url[512]; /* Without a slash at the end. */
	char prefix[256];     /* Empty, or with a slash at the end. */
	char region[64];
	bool bucket_is_host;
};

/** @p location is `s3://BUCKET/PREFIX`. A NULL @p endpoint is Amazon's, and a NULL @p region is
 * us-east-1. */
ts_must_check struct ts_error *ts_s3_address_parse(const char *location, const char *endpoint,
						   const char *region, struct ts_s3_address *ret);

/** Append the URL of the object @p name under the prefix, or of the bucket if that is NULL. */
void ts_s3_address_url(const struct ts_s3_address *address, const char *name,
		       struct ts_buffer *url);

#endif
