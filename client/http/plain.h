/** @file
 * HTTP/1.1 on a connected socket, with keep-alive. It exists because loading libcurl takes several
 * times as long as a whole lookup. SIGPIPE must be ignored. */
#ifndef TS_HTTP_PLAIN_H
#define TS_HTTP_PLAIN_H

#include "client/http/exchange.h"

struct ts_plain_http {
	int fd; /* Non-blocking and owned; -1 when not connected. */
	/* Borrowed: the server's name in messages, its Host, the path before each target, and the
	 * token or NULL. */
	const char *name, *host, *prefix, *token;
	bool hung_up; /* The last error was that the server closed the connection. */
	char *buffer;
	struct ts_text unread; /* In `buffer`. */
};

void ts_plain_http_deinit(struct ts_plain_http *http);

/** Send @p request and read the whole reply, whatever its status, into an empty @p response. The
 * socket is closed afterwards unless it can carry another request. */
ts_must_check struct ts_error *ts_plain_http_exchange(struct ts_plain_http *http,
						      const struct ts_http_request *request,
						      struct ts_response *response);

#endif
