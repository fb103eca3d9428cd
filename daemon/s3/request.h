/** @file
 * One signed request, with its retries. */
#ifndef TS_S3_REQUEST_H
#define TS_S3_REQUEST_H

#include "common/json_tree.h"
#include "common/percent.h"
#include "daemon/s3/bucket.h"

struct ts_s3_request {
	const char *method;
	const char *name;	/* NULL: the bucket. */
	struct ts_buffer query; /* It is signed as written, so the names must be in order. */
	enum ts_s3_retries retries;
	/** Set if that of its method does not cover it. Such a failure shows only as
	 * TS_S3_COLLECT's.
	 */
	const char *own_permission;

	/** The body is `text`, or `size` bytes at `offset` of `fd`. */
	struct ts_text text;
	int fd;
	uint64_t offset, size;

	/** The reply goes to `sink`, or is XML with the root `expected`, or is ignored. */
	ts_s3_sink *sink;
	void *context;
	const char *expected;

	json_t *document; /* The members of the expected root. */
	char etag[160];
};

/** The error is TS_ERROR_NOT_FOUND if the object or the multipart upload is not there. */
ts_must_check struct ts_error *ts_s3_perform(struct ts_s3 *s3, struct ts_s3_request *request);
void ts_s3_request_deinit(struct ts_s3_request *request);

/** Add a parameter whose value is the bucket's prefix and @p name, unless that is NULL. */
void ts_s3_query_add_name(const struct ts_s3 *s3, struct ts_buffer *query, const char *parameter,
			  const char *name);
/** The key of an @p entry of a listing's @p page, decoded into @p key. NULL if
 * there is none, or it holds a zero byte, or memory runs out. */
const char *ts_s3_listed_key(const json_t *page, const json_t *entry, struct ts_buffer *key);
/** @p key without the bucket's prefix, or NULL if it does not begin with that and @p prefix. */
const char *ts_s3_name_of(const struct ts_s3 *s3, const char *key, const char *prefix);
ts_must_check struct ts_error *ts_s3_nonsense(const char *what);

#endif
