/** @file
 * How long to wait before a request is sent again. */
#ifndef TS_BACKOFF_H
#define TS_BACKOFF_H

#include "client/http/exchange.h"

/** Whether a request that ended in @p err may well succeed later: the server was not reached, hung
 * up or was overloaded, or a gateway lost it. */
bool ts_is_passing_failure(const struct ts_response *response, const struct ts_error *err);

/** Sleep for as long as the reply's Retry-After says, and longer after @p earlier attempts. */
void ts_back_off(const struct ts_response *response, unsigned earlier);

#endif
