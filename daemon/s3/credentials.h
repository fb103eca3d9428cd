/** @file
 * The keys that sign requests. They come from the environment or from the credentials file of
 * Amazon's tools, and never from the network. */
#ifndef TS_S3_CREDENTIALS_H
#define TS_S3_CREDENTIALS_H

#include "common/error.h"

enum {
	TS_S3_KEY_SIZE = 256,
	TS_S3_TOKEN_SIZE = 16 << 10
};

/** The strings are padded with zeros, so two of these can be compared as bytes. */
struct ts_s3_credentials {
	char access_key[TS_S3_KEY_SIZE], secret_key[TS_S3_KEY_SIZE];
	char session_token[TS_S3_TOKEN_SIZE]; /* May be empty. */
};

/** Read them as they are at this moment. An error never quotes them. */
ts_must_check struct ts_error *ts_s3_credentials_read(struct ts_s3_credentials *ret);

/** NULL if the environment variable is unset or empty. */
const char *ts_s3_variable(const char *name);

#endif
