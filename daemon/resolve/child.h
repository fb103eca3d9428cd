/** @file
 * One indexer process, spoken to as daemon/index/protocol.h describes. */
#ifndef TS_CHILD_H
#define TS_CHILD_H

#include <sys/types.h>

#include "common/error.h"

struct ts_child_limits {
	int64_t timeout;
	uint64_t memory;
	int stop_fd; /* Ends the process once it can be read. */
	bool allows_unconfined;
	bool is_urgent;	 /* Otherwise it gives way to the daemon, and to other programs. */
	uint64_t output; /* The most bytes that it may write; 0 for the default. */
	/** Called a few times a second while it runs. An error ends it. May be NULL. */
	struct ts_error *(*watch)(void *context);
	void *context;
};

struct ts_child {
	struct ts_child_limits limits;
	int64_t deadline;
	pid_t pid;
	int input, messages;
	/** It died of a fault of its own, as it would again. Set by ts_child_finish(). */
	bool crashed;
};

/** Run `PATH MODE` with its stdout on @p output_fd. Call ts_child_deinit() even after an error. */
ts_must_check struct ts_error *ts_child_init(struct ts_child *child, const char *path,
					     const char *mode, int output_fd,
					     struct ts_child_limits limits);
/** Kills the process if it still runs. */
void ts_child_deinit(struct ts_child *child);

ts_must_check struct ts_error *ts_child_send(struct ts_child *child, const char *role, int fd);
/** Write to a pipe that it was sent, and that does not block. If it has ended, the error says why.
 */
ts_must_check struct ts_error *ts_child_write(struct ts_child *child, int fd, struct ts_text bytes);
/** End the list of files and wait for the process. The error is its own, or says how it died. */
ts_must_check struct ts_error *ts_child_finish(struct ts_child *child);

#endif
