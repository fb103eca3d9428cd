/** @file
 * Takes the open files that a request lends (common/lending.h). */
#ifndef TS_LENT_FILES_H
#define TS_LENT_FILES_H

#include <microhttpd.h>

#include "daemon/http/connections.h"
#include "daemon/job/request.h"

/** Call between the head and the body. Without the header, it does nothing. */
ts_must_check struct ts_error *ts_receive_lent_files(struct MHD_Connection *http,
						     struct ts_connection *connection,
						     struct ts_request *request);

#endif
