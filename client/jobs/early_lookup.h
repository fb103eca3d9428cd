/** @file
 * Lookups in a large local file that the daemon has not seen. The file is lent to the daemon, which
 * reads only what the addresses need. A process in the background then has it stored and indexed.
 */
#ifndef TS_EARLY_LOOKUP_H
#define TS_EARLY_LOOKUP_H

#include "client/client.h"

struct ts_early_lookup;

/** Sets @p ret to NULL if the file at @p path is better sent at once. */
ts_must_check struct ts_error *ts_early_lookup_create(struct ts_client *client, const char *path,
						      struct ts_early_lookup **ret);
/** Accepts NULL. */
void ts_early_lookup_destroy(struct ts_early_lookup *early);

/** The file as it was opened, whatever its path leads to by now. */
const struct ts_local_file *ts_early_lookup_file(const struct ts_early_lookup *early);

/** Ask POST /v1/lookup with @p target as its path and query. False if the answer needs the whole
 * index, or if waiting for that is the quicker way by now. Deinitialize @p response in any case. */
bool ts_early_lookup_ask(struct ts_early_lookup *early, const char *target,
			 struct ts_text addresses, struct ts_response *response);

#endif
