/** @file
 * The recorded program, as a child of the client. From its start on the client takes its signals
 * only in ts_program_watch(), and passes on those that ask it to end. */
#ifndef TS_RECORD_PROGRAM_H
#define TS_RECORD_PROGRAM_H

#include <signal.h>

#include "client/arguments.h"

struct ts_program {
	char **arguments;		    /* Borrowed; NULL last. */
	const struct ts_arguments *options; /* Of `record`. */
	bool stdout_to_stderr;
	bool waits_for_children;
	bool ignores_sigpipe, ignores_sigchld; /* As it would have inherited. */
	pid_t tracer;			       /* 0 if it has none (tracing.h). */
	int tracer_channel;

	pid_t pid;	  /* 0 once it has ended. */
	int exit_status;  /* As a shell gives it. */
	int fatal_signal; /* 0 if none. */
	bool has_children, is_done;
	bool stop_requested; /* SIGUSR1 has come. */
	bool is_abandoned;   /* A key on the terminal has asked the client itself to end. */
};

/** Have programs that start from now on preload the recorder and join @p recording_fd. */
ts_must_check struct ts_error *ts_prepare_environment(int recording_fd);
/** Put @p item first in a variable's list, which colons divide. False if memory ran out. */
bool ts_prepend_to_variable(const char *name, const char *item);

/** If it cannot be run, `exit_status` is a shell's for that. */
ts_must_check struct ts_error *ts_program_start(struct ts_program *program);
/** Wait for a signal or a child's end, for at most @p nanoseconds unless that is negative. */
void ts_program_watch(struct ts_program *program, int64_t nanoseconds);

#endif
