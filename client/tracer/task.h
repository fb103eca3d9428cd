/** @file
 * The traced threads, and what ptrace does to one. A thread may die at any moment. A call on it
 * then fails or does nothing, and its end comes as an event. */
#ifndef TS_TRACER_TASK_H
#define TS_TRACER_TASK_H

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "common/vector.h"

#define TS_SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))

enum {
	TS_SYSCALL_ARGUMENTS = 6,
	TS_SYSCALL_STOP = SIGTRAP | 0x80,
};

enum ts_task_state {
	TS_TASK_RUNNING,
	TS_TASK_STOPPED,   /* It runs no code before its next event is handled. */
	TS_TASK_SUSPENDED, /* By job control. */
	TS_TASK_HELD,	   /* It waits for its parent's event, or for `awaited`. */
};

struct ts_task {
	pid_t tid, pid;
	enum ts_task_state state;
	struct ts_space *space; /* NULL until its parent's event has come. */
	struct ts_actions *actions;
	uint64_t blocked;

	/** It is between the two stops of this call, so it cannot run code before we hear of it. */
	bool is_in_syscall;
	long syscall; /* -1 if it is of no interest. */
	uint64_t arguments[TS_SYSCALL_ARGUMENTS];
	bool is_cloning; /* Until the event that names the child. */
	uint64_t clone_flags;

	int64_t entered_at; /* When the call was first made, if it is being repeated. */
	bool is_repeating;
	uint64_t shield; /* The signals that we have blocked until the call ends. */

	bool has_pending_fault; /* It is about to stop for that, unless it is interrupted first. */
	struct ts_space *awaited; /* The call goes on once no other thread of that is traced. */
	int held_status;
};
TS_DEFINE_VECTOR(ts_task_vector, struct ts_task *)

struct ts_task_event {
	pid_t tid;
	int status; /* As waitpid() gives it. */
};
TS_DEFINE_VECTOR(ts_task_event_vector, struct ts_task_event)

/** A zeroed one is empty. */
struct ts_tasks {
	struct ts_task_vector all; /* By tid. */
	struct ts_task_event_vector events;
	size_t next_event;
};

/** ptrace() with numbers for its pointers. */
long ts_ptrace(enum __ptrace_request request, pid_t tid, uint64_t address, uint64_t data);

struct ts_task *ts_tasks_find(const struct ts_tasks *tasks, pid_t tid);
/** A task that is stopped, and otherwise zeroed. NULL if memory ran out. */
struct ts_task *ts_tasks_add(struct ts_tasks *tasks, pid_t tid);
/** The caller frees it. */
void ts_tasks_remove(struct ts_tasks *tasks, const struct ts_task *task);

/** Queue what has happened, without waiting. */
void ts_tasks_poll(struct ts_tasks *tasks);
/** Take the oldest event. False if there is none. */
bool ts_tasks_next_event(struct ts_tasks *tasks, struct ts_task_event *ret);

/** Return when no thread runs code in @p space. Each goes on when its event is handled. */
void ts_tasks_pause(struct ts_tasks *tasks, const struct ts_space *space);

void ts_task_interrupt(const struct ts_task *task);
/** Let it run to its next system call, with @p signal unless that is 0. */
void ts_task_resume(struct ts_task *task, int signal);

bool ts_task_registers(const struct ts_task *task, struct user_regs_struct *ret);
void ts_task_set_registers(const struct ts_task *task, const struct user_regs_struct *registers);
uint64_t ts_task_read_mask(const struct ts_task *task);
void ts_task_write_mask(const struct ts_task *task, uint64_t mask);
/** The first number in the line @p field of its status in /proc; 0 if there is none. */
uint64_t ts_task_status(const struct ts_task *task, const char *field, int base);

/** Have a stopped thread make a system call, with the instruction at @p gate, and return the result
 * or a negative errno. A signal that it had stopped for is dropped. A call that it was entering
 * will be entered again. */
long ts_task_call(struct ts_tasks *tasks, struct ts_task *task, uint64_t gate, long number,
		  const uint64_t arguments[4]);
/** Have it run one instruction, if that does not fault. */
void ts_task_step(struct ts_tasks *tasks, struct ts_task *task);
/** Have it stop for SIGTRAP or SIGSEGV again, after ts_task_call() has dropped that. */
void ts_task_raise(struct ts_tasks *tasks, struct ts_task *task, const siginfo_t *info);

/** At the end of a call: have it made again. */
void ts_task_repeat_syscall(const struct ts_task *task);

#endif
