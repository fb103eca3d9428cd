/** @file
 * HTTP through libcurl, for TLS and proxies. The library is loaded on demand and stays loaded. */
#ifndef TS_HTTP_CURL_H
#define TS_HTTP_CURL_H

#include "client/http/exchange.h"

struct ts_curl_http;

/** @p url has no slash at its end. It and @p token, which may be NULL, are borrowed. */
ts_must_check struct ts_error *ts_curl_http_create(const char *url, const char *token,
						   struct ts_curl_http **ret);
/** Accepts NULL. */
void ts_curl_http_destroy(struct ts_curl_http *http);

/** Send @p request and read the whole reply, whatever its status, into an empty @p response. */
ts_must_check struct ts_error *ts_curl_http_exchange(struct ts_curl_http *http,
						     const struct ts_http_request *request,
						     struct ts_response *response);

#endif
