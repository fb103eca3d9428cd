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
	bool withdrawn;
};

bool ts_is_unix_address(const char *address);

/** Listen on "unix:PATH" or "HOST:PORT". Call ts_listener_deinit() even after an error. */
ts_must_check struct ts_error *ts_listener_init(struct ts_listener *listener, const char *address);
/** Remove a unix socket's file, so that new clients look elsewhere. */
void ts_listener_withdraw(struct ts_listener *listener);
void ts_listener_deinit(struct ts_listener *listener);

#endif
