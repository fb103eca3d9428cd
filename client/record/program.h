/** @file
 * The recorded program, as a child of the client. From its start on the client takes its signals
 * only in ts_program_watch(), and passes on those that ask it to end. */
#ifndef TS_RECORD_PROGRAM_H
#define TS_RECORD_PROGRAM_H

#include <signal.h>

#include "common/error.h"

struct ts_program {
	char **arguments; /* Borrowed; NULL last. */
	bool stdout_to_stderr;
	bool waits_for_children;

	pid_t pid;	  /* 0 once it has ended. */
	int exit_status;  /* As a shell gives it. */
	int fatal_signal; /* 0 if none. */
	bool has_children, is_done;
	bool stop_requested; /* SIGUSR1 has come. */
	bool is_abandoned;   /* A key on the terminal has asked the client itself to end. */
};

/** Run it with the recorder preloaded and the recording in @p recording_fd. If it cannot be run,
 * `exit_status` is a shell's for that. */
ts_must_check struct ts_error *ts_program_start(struct ts_program *program, int recording_fd);
/** Wait for a signal or a child's end, for at most @p nanoseconds unless that is negative. */
void ts_program_watch(struct ts_program *program, int64_t nanoseconds);

#endif
