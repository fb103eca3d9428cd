/** @file
 * What the requests to one bucket share: settings, connections, and what is known of its health. */
#ifndef TS_S3_BUCKET_H
#define TS_S3_BUCKET_H

#include <curl/curl.h>
#include <stdatomic.h>

#include "common/lock.h"
#include "daemon/s3/address.h"
#include "daemon/s3/credentials.h"
#include "daemon/s3/s3.h"

enum {
	TS_S3_MAX_IDLE_HANDLES = 32
};

struct ts_s3 {
	struct ts_s3_address address;
	int64_t timeout;
	atomic_bool stopped, down, refused;
	atomic_bool works[TS_S3_ACTIVITY_COUNT]; /* False until it has been tried, too. */
	atomic_uint_fast64_t requests, failures, bytes_sent, bytes_received;

	pthread_mutex_t lock;
	struct ts_s3_credentials credentials; /* The latest that could be read. */
	bool credentials_are_stale;
	char problems[TS_S3_ACTIVITY_COUNT][TS_S3_PROBLEM_SIZE];
	CURL *idle[TS_S3_MAX_IDLE_HANDLES]; /* Each keeps its connection open. */
	size_t idle_count;
};

/** NULL if memory runs out. */
CURL *ts_s3_take_handle(struct ts_s3 *s3);
void ts_s3_give_back_handle(struct ts_s3 *s3, CURL *curl);

/** Read the credentials again. While their file is unusable, the former ones stay. */
void ts_s3_current_credentials(struct ts_s3 *s3, struct ts_s3_credentials *ret);

#endif
