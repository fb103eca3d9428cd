#include "daemon/http/cors.h"

#include <strings.h>

#include "daemon/http/origin.h"

const char *ts_cors_origin(struct MHD_Connection *connection, const char *path,
			   const struct ts_listener *listener,
			   const struct ts_server_settings *settings)
{
	if (listener->serves_links || strcmp(path, TS_CORS_PATH) != 0)
		return NULL;
	const char *origin =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ORIGIN);
	if (!origin)
		return NULL;
	ts_vector_for_each (allowed, &settings->allowed_origins)
		if (strcasecmp(origin, *allowed) == 0)
			return origin;
	return ts_origin_is_among(origin, &settings->allowed_hosts) ? origin : NULL;
}

/* Credentials are never allowed, so a page has only the token that it sends itself. */
void ts_cors_add_headers(struct MHD_Response *response, const char *origin, bool is_preflight)
{
	MHD_add_response_header(response, "Access-Control-Allow-Origin", origin);
	MHD_add_response_header(response, MHD_HTTP_HEADER_VARY, "Origin");
	if (!is_preflight) {
		MHD_add_response_header(response, "Access-Control-Expose-Headers",
					"Retry-After, Tracesym-Warning, X-Request-Id");
		return;
	}
	MHD_add_response_header(response, "Access-Control-Allow-Methods", "POST");
	MHD_add_response_header(response, "Access-Control-Allow-Headers",
				"Authorization, Content-Encoding, Content-Type, User-Agent");
	/* Chromium asks for this before a public page may call a private address. */
	MHD_add_response_header(response, "Access-Control-Allow-Private-Network", "true");
	MHD_add_response_header(response, "Access-Control-Max-Age", "600");
}
