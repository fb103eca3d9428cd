/** @file
 * A listening socket. */
#ifndef TS_LISTENER_H
#define TS_LISTENER_H

#include "common/error.h"

struct ts_listener {
	int fd;
	char *path;	   /* Of a unix socket, else NULL. */
	char *host;	   /* As it was given for TCP, else NULL. */
	char *url;	   /* What a client's --server takes. */
	bool serves_links; /* And no other callers. */
	bool is_secure, owns_path;
};

bool ts_is_unix_address(const char *address);

/** Listen on "unix:PATH" or "HOST:PORT"; @p is_secure asks for TLS on the latter. Call
 * ts_listener_deinit() even after an error. */
ts_must_check struct ts_error *ts_listener_init(struct ts_listener *listener, const char *address,
						bool is_secure);
/** The same for a socket that listens already. Its file stays its maker's. */
ts_must_check struct ts_error *ts_listener_adopt(struct ts_listener *listener, int fd,
						 bool is_secure);
bool ts_listener_has_address(const struct ts_listener *listener, const char *address);
/** Remove the file of a unix socket that it made, so that new clients look elsewhere. */
void ts_listener_withdraw(struct ts_listener *listener);
void ts_listener_deinit(struct ts_listener *listener);

#endif
