/** @file
 * Writes the requests' lines to stderr from a thread of its own, because a write to a file waits
 * for tens of milliseconds while the disk syncs an upload. Thread-safe. */
#ifndef TS_REQUEST_LOG_H
#define TS_REQUEST_LOG_H

#include "common/buffer.h"

struct ts_request_log;

/** A log that is a regular file is emptied whenever it passes @p size_limit, unless that is 0. */
struct ts_error *ts_request_log_create(uint64_t size_limit, struct ts_request_log **ret);
/** Writes what is left, unless the log's reader is too slow. Accepts NULL. */
void ts_request_log_destroy(struct ts_request_log *log);

/** Never waits for the log: a line that finds no room, or that has failed, is counted instead.
 * It ends with its only line feed, and takes at most PIPE_BUF bytes. */
void ts_request_log_add(struct ts_request_log *log, const struct ts_buffer *line);
uint64_t ts_request_log_dropped(const struct ts_request_log *log);

#endif
