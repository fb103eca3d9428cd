/** @file
 * The daemon's errors and warnings, for a reader at a shell.
 *
 * The daemon writes "CAUSE; REMEDY, or REMEDY" in the terms of its API. Here an option becomes the
 * command's flag, a number of bytes becomes a size, and a remedy that only a caller of the API can
 * follow is left out. daemon/web/wording.js does the same for the page. */
#ifndef TS_WORDING_H
#define TS_WORDING_H

#include "client/arguments.h"

/** The flags of the running command. They are borrowed. Call it before any thread starts. */
void ts_wording_use_flags(const ts_flag_tables tables);

/** Append @p message in the client's terms. Its cause may quote any name, so options are sought
 * there only if it @p is_about_options. */
void ts_append_reworded(struct ts_buffer *out, struct ts_text message, bool is_about_options);

#endif
