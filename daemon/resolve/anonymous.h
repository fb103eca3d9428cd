/** @file
 * Binaries that were published without a token. They may fill gaps, but never take the place of a
 * file that a token published, that the daemon can fetch, or that came before them. Their facts
 * carry a mark. */
#ifndef TS_ANONYMOUS_H
#define TS_ANONYMOUS_H

#include "daemon/resolve/resolver.h"

/** Set or remove the mark. False: out of memory. */
ts_must_check bool ts_facts_mark_anonymous(json_t *facts, bool is_anonymous);
bool ts_file_is_anonymous(const struct ts_file *file);
/** Whether a file that was found for @p space is shared data that came with a token. */
bool ts_file_is_trusted(const struct ts_file *file, const char *space);
bool ts_any_file_is_trusted(const struct ts_file_vector *files, const char *space);

/** Of the files under one key, from @p first on, drop the anonymous ones if @p only_trusted or if
 * another is trusted. Otherwise put the oldest of them first. */
void ts_demote_anonymous(struct ts_file_vector *files, size_t first, const char *space,
			 bool only_trusted);

/** Remove the keys with which an anonymous upload would take a stored file's place, and warn of
 * that. A companion for a trusted binary is refused. */
ts_must_check struct ts_error *ts_restrict_anonymous(struct ts_store *store,
						     const struct ts_upload *upload,
						     const struct ts_digest *digest,
						     const json_t *facts,
						     struct ts_string_set *keys);

#endif
