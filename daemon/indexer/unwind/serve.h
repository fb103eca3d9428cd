/** @file
 * The indexer's side of daemon/index/unwinding.h. */
#ifndef TS_UNWIND_SERVE_H
#define TS_UNWIND_SERVE_H

#include "common/error.h"

ts_must_check struct ts_error *ts_serve_unwinding(int socket, int output);

#endif
