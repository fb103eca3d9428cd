/** @file
 * Binaries that were published without a token. They may fill gaps, but never take the place of a
 * file that a token published, that the daemon can fetch, or that came before them. */
#ifndef TS_ANONYMOUS_H
#define TS_ANONYMOUS_H

#include "daemon/store/catalog.h"

/** Whether a file that was found for @p space is shared data that came with a token. */
bool ts_file_is_trusted(const struct ts_file *file, const char *space);
bool ts_any_file_is_trusted(const struct ts_file_vector *files, const char *space);

/** Of the files under one key, from @p first on, drop the anonymous ones if @p only_trusted or if
 * another is trusted. Otherwise put the oldest of them first. */
void ts_demote_anonymous(struct ts_file_vector *files, size_t first, const char *space,
			 bool only_trusted);

#endif
