#include "client/tracer/signals.h"

#include <linux/sched.h>
#include <sys/syscall.h>

#include "client/tracer/machine.h"

enum {
	DEFAULT = 0,
	IGNORE = 1,
};

struct ts_actions *ts_actions_create(const struct ts_task *task)
{
	struct ts_actions *actions = calloc(1, sizeof(*actions));
	if (!actions)
		return NULL;
	actions->users = 1;
	uint64_t ignored = ts_task_status(task, "SigIgn", 16);
	for (int number = 1; number < NSIG; number++)
		actions->of[number].handler = ignored & TS_SIGNAL_BIT(number) ? IGNORE : DEFAULT;
	return actions;
}

struct ts_actions *ts_actions_inherit(struct ts_actions *parent, uint64_t flags)
{
	if (flags & CLONE_SIGHAND) {
		parent->users++;
		return parent;
	}
	struct ts_actions *actions = malloc(sizeof(*actions));
	if (!actions)
		return NULL;
	*actions = *parent;
	actions->users = 1;
	for (int number = 1; flags & CLONE_CLEAR_SIGHAND && number < NSIG; number++)
		actions->of[number] = (struct ts_action){
			.handler = parent->of[number].handler == IGNORE ? IGNORE : DEFAULT
		};
	return actions;
}

void ts_actions_leave(struct ts_actions *actions)
{
	if (actions && !--actions->users)
		free(actions);
}

uint64_t ts_ignored_signals(const struct ts_actions *actions)
{
	uint64_t mask = 0;
	for (int number = 1; number < NSIG; number++) {
		uint64_t handler = actions->of[number].handler;
		bool is_harmless = number == SIGCHLD || number == SIGURG || number == SIGWINCH;
		if (handler == IGNORE || (handler == DEFAULT && is_harmless))
			mask |= TS_SIGNAL_BIT(number);
	}
	return mask;
}

/* At the entry, since the call may write the old action over the new one. */
void ts_signals_note_action(struct ts_task *task)
{
	int number = (int)task->arguments[0];
	struct ts_action action;
	if (number > 0 && number < NSIG && number != SIGKILL && number != SIGSTOP &&
	    task->arguments[1] && task->arguments[3] == sizeof(action.mask) &&
	    ts_space_read(task->space, task->arguments[1], &action, sizeof(action)))
		task->actions->of[number] = action;
}

void ts_signals_note_delivery(struct ts_task *task, int number)
{
	struct ts_action *action = &task->actions->of[number];
	if (action->handler <= IGNORE)
		return;
	/* Unlike ptrace, /proc shows the passing mask of a call such as ppoll(). */
	task->blocked = ts_task_status(task, "SigBlk", 16) | action->mask |
			(action->flags & SA_NODEFER ? 0 : TS_SIGNAL_BIT(number));
	if (action->flags & SA_RESETHAND)
		action->handler = DEFAULT;
}

static void set_action(struct ts_tasks *tasks, struct ts_task *task, int number)
{
	const struct ts_action *action = &task->actions->of[number];
	struct user_regs_struct registers;
	struct ts_action beneath;
	if (!ts_task_registers(task, &registers))
		return;
	uint64_t place = registers.rsp - TS_RED_ZONE - sizeof(*action);
	if (!ts_space_read(task->space, place, &beneath, sizeof(beneath)) ||
	    !ts_space_write(task->space, place, action, sizeof(*action)))
		return;
	ts_task_call(tasks, task, task->space->gate, SYS_rt_sigaction,
		     (uint64_t[]){ number, place, 0, sizeof(action->mask) });
	ts_space_write(task->space, place, &beneath, sizeof(beneath));
}

static uint64_t due_signals(const struct ts_task *task, uint64_t among)
{
	uint64_t pending = ts_task_status(task, "SigPnd", 16) & among;
	return pending ? pending & ~ts_task_status(task, "SigBlk", 16) : 0;
}

/* To ignore a signal discards it in all threads, and one that lost a breakpoint's would go on in
 * the middle of an instruction. So this is left to the last thread that has one. */
static void ignore_traps_again(struct ts_tasks *tasks, struct ts_task *task)
{
	ts_tasks_pause(tasks, task->space);
	ts_vector_for_each (other, &tasks->all)
		if (*other != task && (*other)->actions == task->actions &&
		    due_signals(*other, TS_SIGNAL_BIT(SIGTRAP)))
			return;
	set_action(tasks, task, SIGTRAP);
}

bool ts_signals_drop_ignored_trap(struct ts_tasks *tasks, struct ts_task *task)
{
	siginfo_t info;
	if (task->actions->of[SIGTRAP].handler != IGNORE ||
	    ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info) < 0 || info.si_code > 0)
		return false;
	if (task->space->gate) {
		ignore_traps_again(tasks, task);
		/* The kernel restarts the call that the signal broke only if the thread is woken.
		 */
		ts_task_interrupt(task);
	}
	return true;
}

void ts_signals_repair(struct ts_tasks *tasks, struct ts_task *task, int number)
{
	uint64_t handler = task->actions->of[number].handler;
	bool was_blocked = task->blocked & TS_SIGNAL_BIT(number);
	if (was_blocked)
		ts_task_write_mask(task, ts_task_read_mask(task) | TS_SIGNAL_BIT(number));
	if (handler == IGNORE && number == SIGTRAP)
		ignore_traps_again(tasks, task);
	else if (handler == IGNORE || (was_blocked && handler != DEFAULT))
		set_action(tasks, task, number);
}

/* Whether a fault of ours in @p task would take the handler of @p number from all threads. */
static bool may_reset(const struct ts_task *task, const struct ts_actions *actions, int number)
{
	return task->actions == actions &&
	       (actions->of[number].handler == IGNORE || (task->blocked & TS_SIGNAL_BIT(number)));
}

/* It is stopped, and its event is yet to be handled. */
static bool has_met_fault(const struct ts_task *task)
{
	siginfo_t info;
	return ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info) == 0 &&
	       ((info.si_signo == SIGTRAP && info.si_code == SI_KERNEL) ||
		(info.si_signo == SIGSEGV && info.si_code == SEGV_PKUERR) ||
		ts_signals_has_pending_fault(task));
}

bool ts_signals_secure_handler(struct ts_tasks *tasks, struct ts_task *task, int number)
{
	if ((number != SIGTRAP && number != SIGSEGV) ||
	    task->actions->of[number].handler == DEFAULT || (task->blocked & TS_SIGNAL_BIT(number)))
		return false;
	bool is_at_risk = false, is_lost = false;
	ts_vector_for_each (other, &tasks->all)
		is_at_risk |= *other != task && may_reset(*other, task->actions, number);
	if (!is_at_risk)
		return false;
	ts_tasks_pause(tasks, task->space);
	ts_vector_for_each (other, &tasks->all)
		is_lost |= *other != task && may_reset(*other, task->actions, number) &&
			   has_met_fault(*other);
	siginfo_t info;
	if (is_lost && task->space->gate &&
	    ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info) == 0 &&
	    (info.si_code <= 0 || task->actions->of[number].handler != IGNORE)) {
		set_action(tasks, task, number);
		ts_task_raise(tasks, task, &info);
	}
	return true;
}

bool ts_signals_has_pending_fault(const struct ts_task *task)
{
	return due_signals(task, TS_SIGNAL_BIT(SIGTRAP) | TS_SIGNAL_BIT(SIGSEGV));
}
