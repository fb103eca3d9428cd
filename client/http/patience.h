/** @file
 * How long this process waits for a daemon. A drop-in, whose driver waits in turn, lowers it. */
#ifndef TS_HTTP_PATIENCE_H
#define TS_HTTP_PATIENCE_H

#include "client/http/exchange.h"

struct ts_patience {
	int silence_seconds; /* With no byte sent or received. */
	int64_t deadline;    /* For a daemon that asks to try again later. */
};

/** At first TS_SILENCE_SECONDS, and no deadline. Change it only while there is one thread. */
struct ts_patience *ts_patience(void);

/** Fails if @p response, from the server called @p name, asks to come back after
 * the deadline. */
ts_must_check struct ts_error *ts_patience_check(const struct ts_response *response,
						 const char *name);

#endif
