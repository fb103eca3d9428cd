/** @file
 * Downloads from the --debuginfod servers, and from nowhere else. Thread-safe. */
#ifndef TS_DEBUGINFOD_H
#define TS_DEBUGINFOD_H

#include "daemon/resolve/resolver.h"

struct ts_debuginfod;

/** Downloads end once @p stop_fd can be read. */
ts_must_check struct ts_error *ts_debuginfod_create(const struct ts_resolver_settings *settings,
						    int stop_fd, struct ts_debuginfod **ret);
/** Accepts NULL. */
void ts_debuginfod_destroy(struct ts_debuginfod *client);

/** Whether a server has lately timed out, and not answered since. */
bool ts_debuginfod_hangs(const struct ts_debuginfod *client);

/** Checks and keeps a download. An error sends the search on to the next server. */
typedef struct ts_error *ts_download_acceptor(void *context, struct ts_spool *spool,
					      const char *build_id);

/** Get the "debuginfo" or the "executable" of a build. The error is TS_ERROR_MISSING only if every
 * server said 404, which alone is remembered, for a minute. */
ts_must_check struct ts_error *ts_debuginfod_download(struct ts_debuginfod *client,
						      struct ts_store *store, const char *build_id,
						      const char *artifact,
						      ts_download_acceptor *accept, void *context);

#endif
