/** @file
 * Amazon's Signature Version 4. libcurl has its own, but 8.14 to 8.18 sign a `+` in a query
 * wrongly, and Amazon's continuation tokens hold some. */
#ifndef TS_S3_SIGNATURE_H
#define TS_S3_SIGNATURE_H

#include <time.h>

#include "common/buffer.h"
#include "daemon/s3/credentials.h"

struct ts_s3_signed {
	const char *method;
	const char *url;       /* With a path, and with a query as ts_query_add() makes it. */
	const char *body_hash; /* SHA-256, in hex. */
	const char *region;
	time_t time;
};

/** Append the headers that authenticate @p request, as `name:value` lines. */
void ts_s3_sign(const struct ts_s3_signed *request, const struct ts_s3_credentials *credentials,
		struct ts_buffer *headers);

#endif
