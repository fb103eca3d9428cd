/** @file
 * Repeats a request that broke off, as when a daemon behind a balancer dies. Where part of the
 * reply has been written out, the next one must begin with the same bytes, and only its rest is
 * passed on. */
#ifndef TS_HTTP_RESUMPTION_H
#define TS_HTTP_RESUMPTION_H

#include "common/error.h"
#include "common/text.h"

/** A zeroed one is at the start. */
struct ts_resumption {
	struct ts_reply_start {
		uint64_t size;
		uint32_t checksum;
	} written, received; /* Over all attempts, and in this one. */
	int breaks;
};

/** Count a break, and pause. False if there have been too many. */
bool ts_resumption_try_again(struct ts_resumption *resumption);
/** Take what was written before off @p bytes, the next of a reply. */
ts_must_check struct ts_error *ts_resumption_pass(struct ts_resumption *resumption,
						  struct ts_text *bytes);
/** Takes the request's final outcome over. Once output has begun, no error invites a caller to
 * start afresh. */
ts_must_check struct ts_error *ts_resumption_finish(const struct ts_resumption *resumption,
						    struct ts_error *err);

#endif
