/** @file
 * Lets one of a user's processes at a time send a given file. When 50 tests crash together, one
 * sends their program, and the others find it stored. */
#ifndef TS_UPLOAD_LOCK_H
#define TS_UPLOAD_LOCK_H

#include "client/service/server.h"

/** Wait for the lock, which lasts until @p ret is closed. Where there are no locks, or the wait
 * times out, that is -1 and no error. It fails if the server stops answering meanwhile. */
ts_must_check struct ts_error *ts_upload_lock_take(struct ts_server_handle *server,
						   const char *path, int *ret);
/** The same without waiting. False if another process has it. Close @p ret in any case. */
bool ts_upload_lock_try(const struct stat *status, int *ret);

#endif
