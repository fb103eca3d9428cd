/** @file
 * `symbolize` at the end of a pipe. A log is passed on as it arrives, in bounded memory, and comes
 * through even if the daemon fails. Any other trace is read to its end first. */
#ifndef TS_LOG_FILTER_H
#define TS_LOG_FILTER_H

#include "client/client.h"

/** Read @p fd, which messages call @p name, to its end. */
ts_must_check struct ts_error *ts_filter_log(struct ts_client *client, int fd, const char *name);

#endif
