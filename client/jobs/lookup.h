/** @file
 * Looks up batches of addresses in one binary and streams the answers to the client's output. */
#ifndef TS_LOOKUP_H
#define TS_LOOKUP_H

#include "client/files/binary.h"
#include "client/jobs/early_lookup.h"

struct ts_lookup {
	struct ts_client *client;
	const char *path; /* Borrowed; NULL for a stored binary. */
	struct ts_id id;
	struct ts_early_lookup *early; /* Until the file has been sent, and has an `id`. */
};

/** Accepts a zeroed one. */
void ts_lookup_deinit(struct ts_lookup *lookup);

/** Use the local file at @p path, which is sent if the daemon lacks it. */
ts_must_check struct ts_error *ts_lookup_init_file(struct ts_lookup *lookup,
						   struct ts_client *client, const char *path);
/** Use the stored binary with a build-id or digest. */
ts_must_check struct ts_error *ts_lookup_init_id(struct ts_lookup *lookup, struct ts_client *client,
						 const char *id);

/** Look up @p addresses, one in hex a line, with the client's settings as options. A file that has
 * left the daemon's cache is sent again, unless it has changed since. */
ts_must_check struct ts_error *ts_lookup_run(struct ts_lookup *lookup, struct ts_text addresses);

/** Options of one request, beside the client's settings. A zeroed one adds none. */
struct ts_lookup_extras {
	const char *module_name; /* For the JSON style. */
	const char *symbol;	 /* What the addresses count from. */
	const char *kind;	 /* "data" or "frame", unless it is about code. */
	const char *wait;	 /* For the index, before the daemon says `pending`. */
};

/** The same for text, which is appended to @p out only once every reply has arrived. */
ts_must_check struct ts_error *ts_lookup_fetch(struct ts_lookup *lookup, struct ts_text addresses,
					       const struct ts_lookup_extras *extras,
					       struct ts_buffer *out);

#endif
