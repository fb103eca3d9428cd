/** @file
 * Replies and errors as HTTP responses. Each function returns NULL when memory runs out. */
#ifndef TS_RESPONSE_H
#define TS_RESPONSE_H

#include <microhttpd.h>

#include "daemon/job/request.h"

unsigned ts_reply_status(const struct ts_reply *reply);

/** Add a header unless @p value is empty, and empty it. */
void ts_response_add_header(struct MHD_Response *response, const char *name,
			    struct ts_buffer *value);

/** Add the headers that the reply's head and warnings call for. Passes NULL through. */
struct MHD_Response *ts_response_describe(struct MHD_Response *response,
					  const struct ts_reply *reply);
/** Takes the finished reply's bytes. */
struct MHD_Response *ts_response_of_reply(struct ts_reply *reply);
/** An RFC 9457 problem. @p digest and @p allowed_methods may be empty or NULL. */
struct MHD_Response *ts_response_of_error(const struct ts_error *err, const char *request_id,
					  const char *digest, const char *allowed_methods);

#endif
