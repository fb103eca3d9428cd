/** @file
 * The functions of a stripped file, from the daemon. */
#ifndef TS_TRACER_DAEMON_SYMBOLS_H
#define TS_TRACER_DAEMON_SYMBOLS_H

#include "client/tracer/code_file.h"

/** Add them to @p file, or fail and add none. If the daemon has nothing for the build-id and it
 * @p may_send, it gets the file and any debug file that lies near. */
ts_must_check struct ts_error *ts_read_daemon_symbols(struct ts_client *client,
						      struct ts_code_file *file, bool may_send);

#endif
