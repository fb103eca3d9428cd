/** @file
 * Turns a request's body, as it arrives, into the files, the text and the options of a request. */
#ifndef TS_REQUEST_BODY_H
#define TS_REQUEST_BODY_H

#include <microhttpd.h>

#include "daemon/http/routes.h"

struct ts_request_body;

/** Its `Content-Length`, or 0. */
uint64_t ts_announced_size(struct MHD_Connection *connection);

/** Refuses what it can from the headers alone. @p max_upload bounds the inflated body. */
ts_must_check struct ts_error *ts_request_body_create(struct MHD_Connection *connection,
						      enum ts_body_kind kind, uint64_t max_upload,
						      struct ts_request *request,
						      struct ts_request_body **ret);
/** Accepts NULL. */
void ts_request_body_destroy(struct ts_request_body *body);
TS_DEFINE_CLEANUP(struct ts_request_body *, ts_request_body_destroy)

ts_must_check struct ts_error *ts_request_body_write(struct ts_request_body *body,
						     const char *bytes, size_t size);
ts_must_check struct ts_error *ts_request_body_finish(struct ts_request_body *body);

#endif
