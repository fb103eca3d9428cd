/** @file
 * The daemon's certificate. Each connection holds the one that it began with, so a new one can
 * take its place at any time. Thread-safe. */
#ifndef TS_TLS_H
#define TS_TLS_H

#include <microhttpd.h>
#include <pthread.h>

#include "common/error.h"

struct ts_certificate;

/** A zeroed one has no certificate. */
struct ts_tls {
	pthread_mutex_t lock;
	struct ts_certificate *current;
};

void ts_tls_deinit(struct ts_tls *tls);

/** From PEM files. After an error the former certificate still holds. */
ts_must_check struct ts_error *ts_tls_load(struct ts_tls *tls, const char *chain_path,
					   const char *key_path);

/** What a server with MHD_USE_TLS is started with. */
const struct MHD_OptionItem *ts_tls_options(void);

/** Give the current certificate to a connection before its handshake. Release it at the end. */
struct ts_certificate *ts_tls_attach(struct ts_tls *tls, struct MHD_Connection *connection);
/** Accepts NULL. */
void ts_certificate_release(struct ts_certificate *certificate);

#endif
