/** @file
 * Changes the title and the bindings that a stored trace has, and shares it. */
#ifndef TS_TRACE_NOTES_H
#define TS_TRACE_NOTES_H

#include "daemon/job/request.h"

/** Ask for the option `title`. NULL if there is none. */
const char *ts_read_title(struct ts_options *options);

/** Give the trace that @p space has just got as data the notes of @p source, which may be that very
 * row or NULL, and @p title unless that is NULL. Keeps its binaries there too. */
ts_must_check struct ts_error *ts_keep_notes(struct ts_request *request, struct ts_reply *reply,
					     const char *space, const char *digest,
					     const struct ts_file *source, const char *title);

#endif
