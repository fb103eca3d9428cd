/** @file
 * Ids that stand on a command line in place of files. A file of that name comes first. */
#ifndef TS_CLIENT_STORED_H
#define TS_CLIENT_STORED_H

#include "client/client.h"

/** Whether @p word is a digest or a build-id. @p ret may be NULL. */
bool ts_names_stored_binary(const char *word, struct ts_id *ret);
/** Whether @p word is a trace's id, or the link to its page. @p ret may be NULL. */
bool ts_names_stored_trace(const char *word, struct ts_id *ret);
/** The same, for a command that takes no file. */
ts_must_check struct ts_error *ts_parse_trace_id(const char *word, struct ts_id *ret);

/** The reply to GET /v1/binaries/{id}. It has a `digest`. */
ts_must_check struct ts_error *ts_describe_stored_binary(struct ts_client *client, const char *id,
							 json_t **ret);
/** The reply to GET /v1/traces/{id}. Its `trace_id` is the one to use from then on. */
ts_must_check struct ts_error *ts_describe_stored_trace(struct ts_client *client, const char *id,
							json_t **ret);

#endif
