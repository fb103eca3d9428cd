/** @file
 * Parses a request's body as a JSON object. The tree counts against the caller's share of
 * --body-memory-limit as it grows. */
#ifndef TS_JSON_BODY_H
#define TS_JSON_BODY_H

#include "daemon/job/request.h"

/** Stretches of the body that the caller has read already, in ascending order. */
TS_DEFINE_VECTOR(ts_text_vector, struct ts_text)

/** Parse the body without the stretches in @p skipped, which may be NULL. At most TS_MAX_JSON_SIZE
 * bytes may be left. An error gives the line and the offset in the whole body. */
ts_must_check struct ts_error *
ts_parse_json_body(struct ts_request *request, const struct ts_text_vector *skipped, json_t **ret);

#endif
