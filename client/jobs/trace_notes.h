/** @file
 * Sends a trace, and has the daemon store its title and its bindings with it. */
#ifndef TS_CLIENT_TRACE_NOTES_H
#define TS_CLIENT_TRACE_NOTES_H

#include "client/jobs/job.h"

/** `--title`, `--build-id`, `--kind` and `--format`. */
extern const struct ts_flag ts_trace_note_flags[];

/** Send the title and the bindings to the trace's route, or to @p suffix below it. Says the
 * warnings of the reply, which @p ret gets. */
ts_must_check struct ts_error *ts_send_trace_notes(struct ts_client *client,
						   const struct ts_sent_trace *sent,
						   const char *method, const char *suffix,
						   json_t **ret);

/** Print the id, and the address of the page of @p link_id, as `--format` says. */
ts_must_check struct ts_error *ts_print_trace_link(struct ts_client *client, const char *trace_id,
						   const char *link_id);

#endif
