/** @file
 * Where a command's result goes: stdout, or a file that changes only when the result is whole.
 * Writes are not buffered, so that a co-process is answered at once. */
#ifndef TS_OUTPUT_H
#define TS_OUTPUT_H

#include "client/backlog.h"

struct ts_output {
	int fd;
	const char *name;
	char *target;	 /* What the commit replaces; NULL when writing in place. */
	char *temporary; /* Beside the target. */
	bool temporary_exists;
	bool pipe_widened;
	bool reader_gone; /* The last error was a closed pipe, which deserves no message. */
	/** If set, it takes a reply's body, as it arrives, and writes what it sees fit. */
	struct ts_error *(*filter)(struct ts_output *output, struct ts_text bytes);
	void *filter_context;
	struct ts_backlog *backlog; /* Of the reply that is arriving. */
};

/** NULL and "-" are stdout. A device or a pipe is written in place. @p path is borrowed.
 * Deinitialize @p output even after a failure. */
ts_must_check struct ts_error *ts_output_init(struct ts_output *output, const char *path);
/** Without a commit, the file stays as it was. */
void ts_output_deinit(struct ts_output *output);

ts_must_check struct ts_error *ts_output_write(struct ts_output *output, struct ts_text bytes);
/** Write and empty @p buffer, or report that it ran out of memory. */
ts_must_check struct ts_error *ts_output_drain(struct ts_output *output, struct ts_buffer *buffer);
ts_must_check struct ts_error *ts_output_commit(struct ts_output *output);

/** Pass on the next bytes of a reply, without waiting for a reader that pauses. Another thread may
 * write them and call `filter`, so nothing else may use @p output until the reply is ended. */
ts_must_check struct ts_error *ts_output_add_reply(struct ts_output *output, struct ts_text bytes);
/** Wait until all of the reply is written. Returns the output's error, or else @p err, which it
 * takes over. Accepts a NULL @p output. */
ts_must_check struct ts_error *ts_output_end_reply(struct ts_output *output, struct ts_error *err);

#endif
