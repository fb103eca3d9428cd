/** @file
 * One signed request, with its retries. */
#ifndef TS_S3_REQUEST_H
#define TS_S3_REQUEST_H

#include <nettle/md5.h>

#include "common/json_tree.h"
#include "daemon/s3/bucket.h"

struct ts_s3_request {
	const char *method;
	const char *name; /* NULL: the bucket. */
	struct ts_buffer query;
	enum ts_s3_patience patience;
	/** Set if that of its method does not cover it. Such a failure shows only in the sweep's.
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

/** As ts_s3_digest_range(), and add the bytes to @p md5 too, unless that is NULL. */
ts_must_check struct ts_error *ts_s3_hash_range(int fd, uint64_t offset, uint64_t size,
						struct md5_ctx *md5, struct ts_digest *ret);

/** Add a parameter whose value is the bucket's prefix and @p name, unless that is NULL. */
void ts_s3_query_add_name(const struct ts_s3 *s3, struct ts_buffer *query, const char *parameter,
			  const char *name);
/** The key in the @p member of an @p entry of a listing's @p page, decoded into @p key. NULL if
 * there is none, or it holds a zero byte, or memory runs out. */
const char *ts_s3_listed_key(const json_t *page, const json_t *entry, const char *member,
			     struct ts_buffer *key);
/** @p key without the bucket's prefix, or NULL if it does not begin with that and @p prefix. */
const char *ts_s3_name_of(const struct ts_s3 *s3, const char *key, const char *prefix);
/** Microseconds since 1970. What cannot be read is the far future, so that it never looks old. */
int64_t ts_s3_parse_time(const char *text);
ts_must_check struct ts_error *ts_s3_nonsense(const char *what);

#endif
