/** @file
 * Runs a job in a thread of its own and hands its output, chunk by chunk, to the thread that sends
 * it. The job waits while the client is slow, so a reply of any length takes three chunks. */
#ifndef TS_RELAY_H
#define TS_RELAY_H

#include <microhttpd.h>

#include "daemon/http/connections.h"
#include "daemon/job/request.h"

struct ts_relay;

/** Run the job until it ends or passes its first chunk on. If it ended, its error is returned, and
 * @p ret is set to NULL. Otherwise the reply's head may be read, and nothing else of the reply or
 * the request until the relay is destroyed. */
ts_must_check struct ts_error *ts_relay_start(ts_job *job, struct ts_request *request,
					      struct ts_reply *reply, struct ts_relay **ret);
/** Ends the job at its next chunk, and waits for that. Accepts NULL. */
void ts_relay_destroy(struct ts_relay *relay);

/** A chunked response, which lacks its last chunk if the job fails or the client on
 * @p connection is too slow. NULL: out of memory. */
struct MHD_Response *ts_relay_response(struct ts_relay *relay, struct ts_connection *connection);

#endif
