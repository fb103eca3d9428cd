/** @file
 * The tracer records the first calls of code that has no hooks, with a breakpoint in each function
 * that is removed when it is hit. It follows the program's system calls too: they tell of
 * libraries, of signal masks, and of what a traced process cannot do.
 *
 * It is a process of its own, so that it can take the breakpoints out even if `tracesymc record` is
 * killed. It has one thread. */
#ifndef TS_TRACER_H
#define TS_TRACER_H

#include "client/tracer/signals.h"

struct ts_tracer {
	struct ts_recording_header *recording;
	struct ts_code_files files;
	struct ts_tasks tasks;
	bool is_stopping;
	bool has_chores;  /* Some thread is held, or some space is to be released. */
	bool must_linger; /* A thread needs us yet, but an interruption would do it harm. */
	unsigned round;	  /* Of chores. */
	/** The last thread that was killed in the middle of a fork(), whose child may yet show up.
	 */
	struct ts_task *lost_parent;
};

/* tracer.c */

/** Begin to trace a process that has not run its program yet. Returns 0 or an errno. */
int ts_tracer_attach(struct ts_tracer *tracer, pid_t pid, bool may_guard);
/** Trace until no process is left, the recording stops, @p channel is closed or a signal asks for
 * the end. Then no breakpoint can be hit, and threads that are still traced go free at our exit. */
void ts_tracer_run(struct ts_tracer *tracer, int channel);
/** After that: stay for the threads that were in the middle of a transfer. */
void ts_tracer_linger(struct ts_tracer *tracer, int channel);
void ts_tracer_deinit(struct ts_tracer *tracer);
/** Stop recording in @p space. */
void ts_tracer_release(struct ts_tracer *tracer, struct ts_space *space);

/* syscalls.c */

enum ts_syscall_verdict {
	TS_SYSCALL_GOES_ON,
	TS_SYSCALL_LEAVES, /* The thread is to be let go, whatever becomes of the others. */
};

/** The thread has stopped at the start or the end of a system call. */
enum ts_syscall_verdict ts_follow_syscall(struct ts_tracer *tracer, struct ts_task *task);

/* programs.c */

/** Whether the call that @p task is entering would run a set-uid program, which is then noted. */
bool ts_runs_set_id_program(struct ts_tracer *tracer, const struct ts_task *task);
/** At the end of an exec that worked: set the breakpoints in the new program. */
void ts_begin_program(struct ts_tracer *tracer, struct ts_task *task);

/* faults.c */

/** The thread has stopped for a signal. Returns the one that it is to get, or 0 if it was ours. */
int ts_take_signal(struct ts_tracer *tracer, struct ts_task *task, int number);
/** Disarm @p pages, and warn if calls may be missed because the program @p deed its own code. */
void ts_give_up_pages(struct ts_tracer *tracer, struct ts_task *task, struct ts_extent pages,
		      const char *deed);

#endif
