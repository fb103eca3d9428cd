/** @file
 * Passes a stream of bytes on, but in place of a dump, its extract. */
#ifndef TS_DUMP_FILTER_H
#define TS_DUMP_FILTER_H

#include "common/dump/sieve.h"
#include "common/inflater.h"

/** Set `consume` and `context`, and zero the rest. */
struct ts_dump_filter {
	ts_byte_consumer *consume;
	void *context;
	struct ts_sieve *sieve; /* Set once the stream is known to be a dump. */
	bool is_decided;
	char head[TS_DUMP_HEAD_SIZE];
	size_t head_size;
};

void ts_dump_filter_deinit(struct ts_dump_filter *filter);

/** A ts_byte_consumer, whose context is the filter. */
ts_must_check struct ts_error *ts_dump_filter_write(void *context, const char *bytes, size_t size);
ts_must_check struct ts_error *ts_dump_filter_finish(struct ts_dump_filter *filter);

#endif
