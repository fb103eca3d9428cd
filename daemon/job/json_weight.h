/** @file
 * Counts a JSON tree against --body-memory-limit before it is built: it may take 100 times the
 * memory of its text. */
#ifndef TS_JSON_WEIGHT_H
#define TS_JSON_WEIGHT_H

#include "daemon/job/request.h"

/** Hold memory for the request's body and for the tree that @p text will become. */
ts_must_check struct ts_error *ts_request_hold_tree(struct ts_request *request,
						    struct ts_text text);

#endif
