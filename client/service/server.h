/** @file
 * The daemon that a run talks to: choosing it, connecting on first use, sending a request again
 * where that is safe, and turning its refusals into errors. For one thread. */
#ifndef TS_SERVER_H
#define TS_SERVER_H

#include "client/http/exchange.h"
#include "common/json_tree.h"

struct ts_server_handle;

/** @p address is `http://...`, `https://...`, `unix:PATH` or `private`. NULL stands for
 * $TRACESYM_SERVER, else the system's socket, else the private daemon. Nothing is opened yet. */
ts_must_check struct ts_error *ts_server_create(const char *address, struct ts_server_handle **ret);
/** Accepts NULL. */
void ts_server_destroy(struct ts_server_handle *server);

/** The same server and settings, with a connection of its own, for another thread. */
ts_must_check struct ts_error *ts_server_copy(const struct ts_server_handle *server,
					      struct ts_server_handle **ret);
/** Send each request up to that many more times after a failure that may pass. Only for requests
 * without an output, which may have taken part of a reply. */
void ts_server_set_retries(struct ts_server_handle *server, unsigned retries);

/** Its address, or "the private daemon". An automatic choice is made by the first request. */
const char *ts_server_name(const struct ts_server_handle *server);
/** Whether the user gave an address other than `private`. */
bool ts_server_is_named(const struct ts_server_handle *server);
/** Whether it is on this machine, where sending a file costs about as much as hashing it. */
bool ts_server_is_local(const struct ts_server_handle *server);

/** Whether it is on a unix socket, and so can be lent open files. */
bool ts_server_borrows(const struct ts_server_handle *server);
/** From now on, a private daemon that is not running is an error. */
void ts_server_never_start(struct ts_server_handle *server);

/** Send @p request, and go on waiting for as long as the daemon says `pending`. A status other than
 * 2xx is an error with the daemon's code and sentence. Deinitialize @p response in any case. */
ts_must_check struct ts_error *ts_server_send(struct ts_server_handle *server,
					      const struct ts_http_request *request,
					      struct ts_response *response);
/** The same without a body. @p ret, which may be NULL, gets ts_response_json() of the reply. */
ts_must_check struct ts_error *ts_server_call(struct ts_server_handle *server, const char *method,
					      const char *target, json_t **ret);

/** The JSON object in the body, owned by the caller; NULL if it is none. */
json_t *ts_response_json(const struct ts_response *response);
/** @p sentence without the "BASENAME: " by which the daemon calls the file at @p path. */
const char *ts_without_label(const char *sentence, const char *path);
/** Put a local file's @p name, which the daemon does not know, before its refusal of that file.
 * Takes @p err over. NULL, a NULL name and errors of any other cause pass through. */
ts_must_check struct ts_error *ts_response_blame(const struct ts_response *response,
						 struct ts_error *err, const char *name);
/** The error for a reply that no daemon would give. */
ts_must_check struct ts_error *ts_server_confused(const struct ts_server_handle *server);

#endif
