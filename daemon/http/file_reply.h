/** @file
 * A stored file as a reply, with the headers of the debuginfod protocol. */
#ifndef TS_FILE_REPLY_H
#define TS_FILE_REPLY_H

#include <microhttpd.h>

#include "daemon/job/request.h"

/** Turn the header X-DEBUGINFOD-MAXSIZE into the option `max_size`. */
void ts_file_reply_read_limit(struct MHD_Connection *connection, struct ts_options *options);

/** Takes the descriptor of the reply's file, whose bytes the kernel then sends where it can. NULL:
 * out of memory. */
struct MHD_Response *ts_file_reply_response(struct MHD_Connection *connection,
					    struct ts_reply *reply);

#endif
