/** @file
 * One run of tracesymc, or of a program built from its parts: the settings, the daemon and the
 * output. For one thread. */
#ifndef TS_CLIENT_H
#define TS_CLIENT_H

#include "client/arguments.h"
#include "client/files/watchdog.h"
#include "client/service/server.h"
#include "common/reason.h"

enum {
	TS_EXIT_USAGE = 2
};

struct ts_client {
	struct ts_arguments arguments;
	struct ts_server_handle *server;
	struct ts_output output;
	int exit_status; /* For a command that has reported a failure itself and gone on. */
	bool is_drop_in; /* It has none of tracesymc's flags, and keeps to its original's stderr. */
	bool was_sigpipe_ignored;     /* By whoever started the process. */
	struct ts_watchdog *watchdog; /* If set, it is started before an upload's long steps. */
	uint64_t unresolved, unresolved_by_reason[TS_REASON_COUNT];
};

/** `--server`, `--output`, `--help` and `--version`. */
extern const struct ts_flag ts_client_flags[];

/** Prepare the process and an empty client, before anything is opened. SIGPIPE is ignored from
 * here on, so a command that runs another program must restore it there. */
void ts_client_init(struct ts_client *client);
/** Choose the server and open the output, as `arguments` say. */
ts_must_check struct ts_error *ts_client_open(struct ts_client *client);
/** Commit the output or report @p err, which is taken over; free all; return the exit status. If
 * the output's reader has left, the process ends by SIGPIPE, as any filter does. */
int ts_client_finish(struct ts_client *client, struct ts_error *err);

/** Count the misses that a reply's headers report, for the one summary at the end. */
void ts_client_count_misses(struct ts_client *client, const struct ts_response *response);
/** Take the next of a reply's warnings off @p headers, decoded into @p out. NULL at the end. */
const char *ts_next_warning(struct ts_text *headers, struct ts_buffer *out);
/** Print the warnings in a reply's headers. They are about the file at @p path, if not NULL. */
void ts_say_warnings_of(const struct ts_response *response, const char *path);

#endif
