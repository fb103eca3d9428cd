/** @file
 * The objects under one prefix of an S3 bucket. Every function may be called from any thread, and
 * tries again, with back-off, after what may pass. Whatever the store does wrong is
 * TS_ERROR_UNAVAILABLE. Names leave out the prefix. */
#ifndef TS_S3_H
#define TS_S3_H

#include "common/digest.h"
#include "common/hash.h"
#include "common/parallel.h"

struct ts_s3;

/** Takes the endpoint, region and credentials from where the AWS_ variables say. Sends nothing yet.
 * @p timeout is how long an attempt to read may move no byte. */
ts_must_check struct ts_error *ts_s3_create(const char *location, int64_t timeout,
					    struct ts_s3 **ret);
/** Make every request fail, now and from now on. */
void ts_s3_stop(struct ts_s3 *s3);
/** Accepts NULL. */
void ts_s3_destroy(struct ts_s3 *s3);

enum {
	TS_S3_PROBLEM_SIZE = 320
};

struct ts_s3_state {
	bool answers;			  /* The latest request that came to an end was served. */
	bool refused;			  /* It was not, and the settings are to blame. */
	bool up;			  /* It answers, and there is no problem. */
	char problem[TS_S3_PROBLEM_SIZE]; /* Why an activity failed the last time, or empty. */
	uint64_t requests, failures, bytes_sent, bytes_received;
};

struct ts_s3_state ts_s3_state(struct ts_s3 *s3);

enum ts_s3_activity {
	/* Requests note these themselves. */
	TS_S3_GET,
	TS_S3_LIST,
	TS_S3_PUT,
	TS_S3_DELETE,
	/* This takes many requests. */
	TS_S3_COLLECT,
	TS_S3_ACTIVITY_COUNT
};

/** Note how an activity ended. A failure is logged, and is a problem until the next success. */
void ts_s3_note(struct ts_s3 *s3, enum ts_s3_activity activity, const struct ts_error *err);

enum ts_s3_retries {
	TS_S3_RETRY,
	TS_S3_UNLESS_DOWN, /* Give up as soon as the store is known to be down. */
	TS_S3_PROBE,	   /* Find out quickly whether it is. */
};

/** Try to list, to write and to delete, leaving out what worked the last time. */
ts_must_check struct ts_error *ts_s3_check_permissions(struct ts_s3 *s3,
						       enum ts_s3_retries retries);

struct ts_s3_object {
	char *name;
	uint64_t size;
};
TS_DEFINE_VECTOR(ts_s3_object_vector, struct ts_s3_object)

/** Set the first members, and zero the rest. */
struct ts_s3_listing {
	const char *prefix;
	enum ts_s3_retries retries;

	struct ts_s3_object_vector objects; /* In the order of their names. */
	bool complete;
	char *token;
};

/** Append the next page, which may be empty without being the last. */
ts_must_check struct ts_error *ts_s3_list_page(struct ts_s3 *s3, struct ts_s3_listing *listing);
/** Forget the first @p count objects. */
void ts_s3_listing_drop(struct ts_s3_listing *listing, size_t count);
void ts_s3_listing_deinit(struct ts_s3_listing *listing);

/** Takes the bytes of an object, each once and in order, also when a download is resumed. */
typedef struct ts_error *ts_s3_sink(void *context, const void *bytes, size_t size);

/** The error is TS_ERROR_NOT_FOUND if the bucket has no such object. */
ts_must_check struct ts_error *ts_s3_get(struct ts_s3 *s3, const char *name,
					 enum ts_s3_retries retries, ts_s3_sink *sink,
					 void *context);
/** The same for a small object, which is appended to @p out. */
ts_must_check struct ts_error *ts_s3_get_text(struct ts_s3 *s3, const char *name,
					      enum ts_s3_retries retries, struct ts_buffer *out);

ts_must_check struct ts_error *ts_s3_put_text(struct ts_s3 *s3, const char *name,
					      enum ts_s3_retries retries, struct ts_text text);
/** A large file goes in parts. The store checks each against its SHA-256. */
ts_must_check struct ts_error *ts_s3_put_file(struct ts_s3 *s3, const char *name, int fd,
					      uint64_t size);
/** Whether the bucket has the object, with that size. */
ts_must_check struct ts_error *ts_s3_has(struct ts_s3 *s3, const char *name, uint64_t size,
					 bool *ret);
ts_must_check struct ts_error *ts_s3_has_prefix(struct ts_s3 *s3, const char *prefix,
						enum ts_s3_retries retries, bool *ret);
/** An object that is gone already is no error. */
ts_must_check struct ts_error *ts_s3_delete(struct ts_s3 *s3, const char *name,
					    enum ts_s3_retries retries);
/** Abort the multipart uploads under @p prefix. */
ts_must_check struct ts_error *ts_s3_abort_uploads(struct ts_s3 *s3, const char *prefix);

/** For many requests at once, which mostly wait. */
#define TS_S3_THREADS ((struct ts_threads){ .count = 8 })

#endif
