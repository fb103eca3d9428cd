/* The loop over the threads' stops, from their first to their release. */
#include "client/tracer/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/console.h"
#include "client/tracer/waits.h"
#include "common/clock.h"

#define CHORE_INTERVAL (2 * TS_MILLISECOND)

static void destroy_task(struct ts_task *task)
{
	if (!task)
		return;
	ts_space_leave(task->space);
	ts_space_leave(task->awaited);
	ts_actions_leave(task->actions);
	free(task);
}

static void drop(struct ts_tracer *tracer, struct ts_task *task)
{
	ts_tasks_remove(&tracer->tasks, task);
	destroy_task(task);
}

/* It fails for a thread that has been killed, which stays ours until we have taken its end. */
static void detach(struct ts_tracer *tracer, struct ts_task *task, int signal)
{
	/* Detaching wakes the thread as a signal would, so a wait must not have begun. */
	if ((task->is_in_syscall && ts_is_fragile_wait(task->syscall)) || ts_is_in_transfer(task))
		ts_task_call(&tracer->tasks, task, 0, SYS_getpid, (uint64_t[4]){ 0 });
	ts_ptrace(PTRACE_DETACH, task->tid, 0, signal);
	drop(tracer, task);
}

void ts_tracer_deinit(struct ts_tracer *tracer)
{
	ts_vector_for_each (task, &tracer->tasks.all)
		destroy_task(*task);
	destroy_task(tracer->lost_parent);
	ts_task_vector_deinit(&tracer->tasks.all);
	ts_task_event_vector_deinit(&tracer->tasks.events);
	ts_code_files_deinit(&tracer->files);
}

void ts_tracer_release(struct ts_tracer *tracer, struct ts_space *space)
{
	if (space->state == TS_SPACE_TRACED)
		space->state = TS_SPACE_RELEASING;
	tracer->has_chores = true;
}

static void finish_release(struct ts_tracer *tracer, struct ts_task *task)
{
	ts_vector_for_each (range, &task->space->ranges) {
		range->was_armed |= range->is_armed;
		range->was_guarded |= range->is_guarded;
	}
	ts_space_disarm(&tracer->tasks, task, TS_ALL_ADDRESSES);
	/* If the thread was killed meanwhile, another must lift the guard. */
	if (!ts_space_is_guarded(task->space, TS_ALL_ADDRESSES) ||
	    ts_task_registers(task, &(struct user_regs_struct){ 0 }))
		task->space->state = TS_SPACE_RELEASED;
}

/* Go on from a stop at which the thread has no signal to get, and may make a call for us. */
static void proceed(struct ts_tracer *tracer, struct ts_task *task)
{
	if (task->space->state == TS_SPACE_RELEASING)
		finish_release(tracer, task);
	if (task->awaited) {
		task->state = TS_TASK_HELD;
	} else if (task->space->state == TS_SPACE_RELEASED) {
		detach(tracer, task, 0);
	} else {
		ts_shield_transfer(task);
		ts_task_resume(task, 0);
	}
}

/* The first stop of a new thread, one that we asked for, or one of job control. */
static void on_plain_stop(struct ts_tracer *tracer, struct ts_task *task, int number)
{
	bool is_traced = task->space->state == TS_SPACE_TRACED;
	if (!is_traced && ts_signals_has_pending_fault(task)) {
		task->has_pending_fault = true;
		ts_task_resume(task, 0);
	} else if (is_traced && number != SIGTRAP) {
		task->state = TS_TASK_SUSPENDED;
		ts_ptrace(PTRACE_LISTEN, task->tid, 0, 0);
	} else {
		proceed(tracer, task);
	}
}

static void on_signal(struct ts_tracer *tracer, struct ts_task *task, int number)
{
	task->has_pending_fault = false;
	if (!(number = ts_take_signal(tracer, task, number))) {
		proceed(tracer, task);
		return;
	}
	if (number == SIGTRAP && ts_signals_drop_ignored_trap(&tracer->tasks, task))
		number = 0;
	bool has_paused = ts_signals_secure_handler(&tracer->tasks, task, number);
	if (number)
		ts_signals_note_delivery(task, number);
	/* Behind this signal, one of ours may be pending still. */
	if (task->space->state == TS_SPACE_RELEASED && !ts_signals_has_pending_fault(task)) {
		detach(tracer, task, number);
		return;
	}
	ts_task_resume(task, number);
	if (has_paused) /* It stops again only after it has looked up the handler. */
		ts_tasks_pause(&tracer->tasks, task->space);
}

static void adopt(struct ts_tracer *tracer, const struct ts_task *parent, struct ts_task *child)
{
	uint64_t flags = parent->clone_flags;
	child->pid = flags & CLONE_THREAD ? parent->pid : child->tid;
	child->blocked = parent->blocked;
	if (flags & CLONE_VM)
		(child->space = parent->space)->users++;
	else
		child->space = ts_space_create(child->tid, parent->space);
	if (!child->space || !(child->actions = ts_actions_inherit(parent->actions, flags))) {
		if (errno != ENOENT && errno != ESRCH)
			ts_say_warning("cannot follow process %d, which may end by SIGTRAP: %s",
				       child->tid, strerror(errno));
		detach(tracer, child, 0);
		return;
	}
	/* The copy may be from before the breakpoints were taken out. */
	if (!(flags & CLONE_VM) && parent->space->state != TS_SPACE_TRACED) {
		ts_vector_for_each (range, &child->space->ranges) {
			range->is_armed |= range->was_armed;
			range->is_guarded |= range->was_guarded;
		}
		child->space->state = TS_SPACE_RELEASING;
	}
	if (child->state == TS_TASK_HELD) {
		child->state = TS_TASK_STOPPED;
		on_plain_stop(tracer, child, WSTOPSIG(child->held_status));
	}
}

static void on_clone(struct ts_tracer *tracer, struct ts_task *task)
{
	unsigned long tid = 0;
	ptrace(PTRACE_GETEVENTMSG, task->tid, NULL, &tid);
	struct ts_task *child = ts_tasks_find(&tracer->tasks, (pid_t)tid);
	/* A child that was killed at once may be gone already. */
	if (!child && tid &&
	    waitid(P_PID, tid, &(siginfo_t){ 0 },
		   WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0)
		child = ts_tasks_add(&tracer->tasks, (pid_t)tid);
	if (child && !child->space)
		adopt(tracer, task, child);
	task->is_cloning = !tid;
	ts_task_resume(task, 0);
}

/* Whether the process can be traced in its new address space. */
static bool begin_space(struct ts_tracer *tracer, struct ts_task *task, bool may_guard)
{
	ts_space_leave(task->space);
	ts_actions_leave(task->actions);
	task->actions = ts_actions_create(task);
	if (!(task->space = ts_space_create(task->tid, NULL)) || !task->actions)
		return false;
	task->space->may_guard = may_guard;
	task->blocked = ts_task_status(task, "SigBlk", 16);
	if (tracer->is_stopping)
		task->space->state = TS_SPACE_RELEASED;
	return true;
}

/* The thread that called exec has taken over the id of the first. */
static void on_exec(struct ts_tracer *tracer, struct ts_task *task)
{
	unsigned long former = 0;
	ptrace(PTRACE_GETEVENTMSG, task->tid, NULL, &former);
	struct ts_task *caller = ts_tasks_find(&tracer->tasks, (pid_t)former);
	if (caller && caller != task)
		drop(tracer, caller);
	ts_space_leave(ts_steal(task->awaited));
	task->is_in_syscall = true;
	task->is_cloning = false;
	task->shield = 0;
	task->syscall = SYS_execve;
	if (begin_space(tracer, task, task->space->may_guard)) {
		ts_task_resume(task, 0);
		return;
	}
	if (errno != ENOENT && errno != ESRCH)
		ts_say_warning("process %d is not recorded, since its program cannot be read: %s",
			       task->tid, strerror(errno));
	detach(tracer, task, 0);
}

static void on_end(struct ts_tracer *tracer, struct ts_task *task)
{
	ts_tasks_remove(&tracer->tasks, task);
	if (!task->is_cloning || (task->clone_flags & CLONE_THREAD)) {
		destroy_task(task);
		return;
	}
	destroy_task(tracer->lost_parent);
	tracer->lost_parent = task;
	tracer->has_chores = true;
}

static void on_event(struct ts_tracer *tracer, struct ts_task_event event)
{
	struct ts_task *task = ts_tasks_find(&tracer->tasks, event.tid);
	int number = WSTOPSIG(event.status), kind = event.status >> 16;
	if (!WIFSTOPPED(event.status)) {
		if (task)
			on_end(tracer, task);
	} else if (kind == PTRACE_EVENT_EXEC && (!task || !task->space)) {
		/* Its first thread had been let go. */
		unsigned long former = 0;
		ptrace(PTRACE_GETEVENTMSG, event.tid, NULL, &former);
		if ((task = ts_tasks_find(&tracer->tasks, (pid_t)former)))
			drop(tracer, task);
		ts_ptrace(PTRACE_DETACH, event.tid, 0, 0);
	} else if (!task || !task->space) {
		if (task || (task = ts_tasks_add(&tracer->tasks, event.tid))) {
			task->state = TS_TASK_HELD;
			task->held_status = event.status;
		}
		tracer->has_chores = true;
	} else if (number == TS_SYSCALL_STOP) {
		if (ts_follow_syscall(tracer, task) == TS_SYSCALL_LEAVES)
			detach(tracer, task, 0);
		else
			proceed(tracer, task);
	} else if (kind == PTRACE_EVENT_STOP) {
		on_plain_stop(tracer, task, number);
	} else if (kind == PTRACE_EVENT_EXEC) {
		on_exec(tracer, task);
	} else if (kind) {
		on_clone(tracer, task);
	} else {
		on_signal(tracer, task, number);
	}
}

/* Whether an interruption would not stop it: it is ending, or waits for its child's exec. */
static bool is_beyond_reach(const struct ts_task *task)
{
	long number = task->is_in_syscall ? task->syscall : -1;
	bool is_a_clone = number == SYS_vfork || number == SYS_clone || number == SYS_clone3;
	return number == SYS_exit || number == SYS_exit_group ||
	       (is_a_clone && (task->clone_flags & CLONE_VFORK));
}

static bool is_at_large(const struct ts_task *task)
{
	return (task->state == TS_TASK_RUNNING || task->state == TS_TASK_SUSPENDED) &&
	       !is_beyond_reach(task) && !task->has_pending_fault &&
	       (!ts_is_in_transfer(task) || task->space->is_evicted);
}

/* An interruption has a wait's timeout begin anew. */
static int harm_of_interrupting(const struct ts_task *task)
{
	return task->is_in_syscall ? 1 + ts_is_fragile_wait(task->syscall) : 0;
}

/* To lift a guard takes one thread's help. */
static void advance_release(struct ts_tracer *tracer, struct ts_task *task)
{
	if (!ts_space_is_guarded(task->space, TS_ALL_ADDRESSES)) {
		finish_release(tracer, task);
		return;
	}
	const struct ts_task *best = NULL;
	ts_vector_for_each (other, &tracer->tasks.all)
		if ((*other)->space == task->space && is_at_large(*other) &&
		    (!best || harm_of_interrupting(*other) < harm_of_interrupting(best)))
			best = *other;
	if (best)
		ts_task_interrupt(best);
	task->space->last_round = tracer->round;
}

static bool is_vacated(const struct ts_tracer *tracer, const struct ts_space *space)
{
	ts_vector_for_each (task, &tracer->tasks.all)
		if ((*task)->space == space && (*task)->state != TS_TASK_HELD &&
		    !is_beyond_reach(*task))
			return false;
	return true;
}

static bool is_any_cloning(const struct ts_tracer *tracer)
{
	ts_vector_for_each (task, &tracer->tasks.all)
		if ((*task)->is_cloning && (*task)->state != TS_TASK_HELD)
			return true;
	return false;
}

/* Whether the thread needs more of our attention. It may be gone afterwards. */
static bool do_chore(struct ts_tracer *tracer, struct ts_task *task)
{
	struct ts_space *space = task->space;
	if (!space) {
		if (tracer->lost_parent && !is_any_cloning(tracer))
			adopt(tracer, tracer->lost_parent, task);
		return true;
	}
	if (task->awaited) {
		if (is_vacated(tracer, task->awaited)) {
			ts_space_leave(ts_steal(task->awaited));
			proceed(tracer, task);
		}
		return true;
	}
	if (tracer->is_stopping)
		ts_tracer_release(tracer, space);
	if (space->state == TS_SPACE_TRACED)
		return false;
	if (space->state == TS_SPACE_RELEASING && space->last_round != tracer->round)
		advance_release(tracer, task);
	bool must_stop = !task->is_in_syscall || (task->shield && !ts_is_in_transfer(task)) ||
			 space->is_evicted;
	if (must_stop && is_at_large(task))
		ts_task_interrupt(task);
	bool is_unfinished = task->shield || space->state != TS_SPACE_RELEASED;
	tracer->must_linger |= is_unfinished;
	return must_stop || task->is_cloning || (is_unfinished && is_at_large(task));
}

/* From the end, since a chore may remove its thread. */
static void do_chores(struct ts_tracer *tracer)
{
	bool has_more = false;
	tracer->round++;
	tracer->must_linger = false;
	for (size_t i = tracer->tasks.all.size; i--;)
		has_more |= do_chore(tracer, tracer->tasks.all.data[i]);
	tracer->has_chores = has_more;
}

static bool is_closed(int channel)
{
	char byte;
	return recv(channel, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

static sigset_t watched_signals(void)
{
	static const int numbers[] = { SIGCHLD, SIGIO, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1 };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < TS_ARRAY_SIZE(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

int ts_tracer_attach(struct ts_tracer *tracer, pid_t pid, bool may_guard)
{
	sigset_t watched = watched_signals();
	sigprocmask(SIG_BLOCK, &watched, NULL);
	signal(SIGCHLD, SIG_DFL);
	struct ts_task *task = ts_tasks_add(&tracer->tasks, pid);
	uint64_t options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
			   PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC;
	int status;
	if (!task || ts_ptrace(PTRACE_SEIZE, pid, 0, options) < 0 ||
	    ts_ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0 || waitpid(pid, &status, __WALL) < 0)
		return errno;
	/* Linux has this from 5.3 on. */
	struct __ptrace_syscall_info info;
	if (ts_ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), (uintptr_t)&info) < 0 ||
	    !begin_space(tracer, task, may_guard)) {
		int cause = errno == EIO ? ENOSYS : errno;
		detach(tracer, task, 0);
		return cause;
	}
	on_event(tracer, (struct ts_task_event){ pid, status });
	return 0;
}

static void follow(struct ts_tracer *tracer, int channel, bool to_the_end)
{
	sigset_t watched = watched_signals();
	for (int number = SIGIO;;) {
		if ((number == SIGIO && is_closed(channel)) ||
		    (number > 0 && number != SIGIO && number != SIGCHLD))
			tracer->recording->stopped = true;
		ts_tasks_poll(&tracer->tasks);
		for (struct ts_task_event event; ts_tasks_next_event(&tracer->tasks, &event);)
			on_event(tracer, event);
		tracer->is_stopping = tracer->recording->stopped;
		if (tracer->has_chores || tracer->is_stopping)
			do_chores(tracer);
		bool has_events = tracer->tasks.events.size;
		bool is_settled = tracer->is_stopping && !tracer->has_chores &&
				  !(to_the_end && tracer->must_linger);
		if (!has_events && (!tracer->tasks.all.size || is_settled))
			return;
		/* One chore may have cleared the way for another. */
		struct timespec pause = { .tv_nsec = has_events ? 0 : CHORE_INTERVAL };
		number = sigtimedwait(&watched, NULL,
				      has_events || tracer->has_chores ? &pause : NULL);
	}
}

void ts_tracer_run(struct ts_tracer *tracer, int channel)
{
	fcntl(channel, F_SETOWN, getpid());
	fcntl(channel, F_SETFL, O_ASYNC);
	follow(tracer, channel, false);
}

void ts_tracer_linger(struct ts_tracer *tracer, int channel)
{
	if (!tracer->must_linger)
		return;
	shutdown(channel, SHUT_RDWR);
	follow(tracer, channel, true);
}
