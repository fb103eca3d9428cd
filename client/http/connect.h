/** @file
 * Opening stream sockets. They are non-blocking and closed on exec. */
#ifndef TS_HTTP_CONNECT_H
#define TS_HTTP_CONNECT_H

#include "common/error.h"

/** Whether a socket can be bound to @p path. */
bool ts_fits_socket_address(const char *path);
/** The socket, or -1 with errno. The path may be of any length. */
int ts_connect_unix(const char *path);
/** The error's message is the bare cause. */
ts_must_check struct ts_error *ts_connect_tcp(const char *host, const char *port, int *ret);

#endif
