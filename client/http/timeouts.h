/** @file
 * How long this process waits for a daemon. A drop-in or a live pipe lowers it, since another
 * program waits in turn. */
#ifndef TS_HTTP_TIMEOUTS_H
#define TS_HTTP_TIMEOUTS_H

#include "client/http/exchange.h"

struct ts_timeouts {
	int silence_seconds; /* With no byte sent or received. */
	int64_t deadline;    /* For a daemon that asks to try again later. */
};

/** At first TS_SILENCE_SECONDS, and no deadline. Change it only while there is one thread. */
struct ts_timeouts *ts_timeouts(void);

/** $TRACESYM_TIMEOUT, or its default. */
int64_t ts_timeout_from_environment(void);
/** Bear a brief silence, of @p timeout at most, and have the deadline after @p total. */
void ts_timeouts_lower(int64_t timeout, int64_t total);
/** A value for the option `wait`, in milliseconds, by which a daemon at work breaks its silence. */
int ts_timeouts_wait_option(void);

/** Fails if @p response, from the server called @p name, asks to come back after
 * the deadline. */
ts_must_check struct ts_error *ts_timeouts_check(const struct ts_response *response,
						 const char *name);

#endif
