/** @file
 * Passes a stream of bytes on, inflated if it begins as gzip or zstd does. */
#ifndef TS_INFLATER_H
#define TS_INFLATER_H

#include "common/error.h"

typedef struct ts_error *ts_byte_consumer(void *context, const char *bytes, size_t size);

struct ts_inflater;

ts_must_check struct ts_error *ts_inflater_create(ts_byte_consumer *consume, void *context,
						  struct ts_inflater **ret);
/** Accepts NULL. */
void ts_inflater_destroy(struct ts_inflater *inflater);

ts_must_check struct ts_error *ts_inflater_write(struct ts_inflater *inflater, const char *bytes,
						 size_t size);
/** The bytes that it holds, most of which a zstd stream's author chooses. Accepts NULL. */
size_t ts_inflater_memory(const struct ts_inflater *inflater);
/** An error if the compressed stream is cut short. */
ts_must_check struct ts_error *ts_inflater_finish(struct ts_inflater *inflater);

#endif
