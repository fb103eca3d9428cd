#include "client/tracer/task.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/tracer/machine.h"
#include "common/cleanup.h"

enum {
	MAX_STATUS_SIZE = 64 << 10,
};

#define FAULTS                                                                                     \
	(TS_SIGNAL_BIT(SIGTRAP) | TS_SIGNAL_BIT(SIGSEGV) | TS_SIGNAL_BIT(SIGBUS) |                 \
	 TS_SIGNAL_BIT(SIGILL) | TS_SIGNAL_BIT(SIGFPE))

long ts_ptrace(enum __ptrace_request request, pid_t tid, uint64_t address, uint64_t data)
{
	return syscall(SYS_ptrace, (long)request, (long)tid, address, data);
}

static size_t position_of(const struct ts_tasks *tasks, pid_t tid)
{
	return ts_partition_point(i, tasks->all.size, tasks->all.data[i]->tid < tid);
}

struct ts_task *ts_tasks_find(const struct ts_tasks *tasks, pid_t tid)
{
	size_t i = position_of(tasks, tid);
	return i < tasks->all.size && tasks->all.data[i]->tid == tid ? tasks->all.data[i] : NULL;
}

struct ts_task *ts_tasks_add(struct ts_tasks *tasks, pid_t tid)
{
	struct ts_task *task =
		ts_task_vector_reserve(&tasks->all, 1) ? calloc(1, sizeof(*task)) : NULL;
	if (!task)
		return NULL;
	task->tid = task->pid = tid;
	task->state = TS_TASK_STOPPED;
	size_t position = position_of(tasks, tid);
	for (size_t i = tasks->all.size++; i > position; i--)
		tasks->all.data[i] = tasks->all.data[i - 1];
	return tasks->all.data[position] = task;
}

void ts_tasks_remove(struct ts_tasks *tasks, const struct ts_task *task)
{
	size_t position = position_of(tasks, task->tid);
	tasks->all.size--;
	for (size_t i = position; i < tasks->all.size; i++)
		tasks->all.data[i] = tasks->all.data[i + 1];
}

/* Any thread's, since the end of a process is not told until that of its threads has been taken. */
static bool queue_event(struct ts_tasks *tasks, int flags)
{
	struct ts_task_event event;
	if (!ts_task_event_vector_reserve(&tasks->events, 1) ||
	    (event.tid = TEMP_FAILURE_RETRY(waitpid(-1, &event.status, __WALL | flags))) <= 0)
		return false;
	tasks->events.data[tasks->events.size++] = event;
	struct ts_task *task = ts_tasks_find(tasks, event.tid);
	if (task)
		task->state = TS_TASK_STOPPED;
	return true;
}

void ts_tasks_poll(struct ts_tasks *tasks)
{
	while (queue_event(tasks, WNOHANG))
		continue;
}

bool ts_tasks_next_event(struct ts_tasks *tasks, struct ts_task_event *ret)
{
	if (tasks->next_event == tasks->events.size) {
		tasks->next_event = tasks->events.size = 0;
		return false;
	}
	*ret = tasks->events.data[tasks->next_event++];
	return true;
}

static bool runs_code_in(const struct ts_task *task, const struct ts_space *space)
{
	return task->space == space && task->state == TS_TASK_RUNNING && !task->is_in_syscall;
}

void ts_tasks_pause(struct ts_tasks *tasks, const struct ts_space *space)
{
	ts_tasks_poll(tasks);
	ts_vector_for_each (task, &tasks->all)
		if (runs_code_in(*task, space))
			ts_task_interrupt(*task);
	ts_vector_for_each (task, &tasks->all)
		while (runs_code_in(*task, space) && queue_event(tasks, 0))
			continue;
}

void ts_task_interrupt(const struct ts_task *task)
{
	ts_ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
}

void ts_task_resume(struct ts_task *task, int signal)
{
	if (ts_ptrace(PTRACE_SYSCALL, task->tid, 0, signal) == 0)
		task->state = TS_TASK_RUNNING;
}

bool ts_task_registers(const struct ts_task *task, struct user_regs_struct *ret)
{
	return ptrace(PTRACE_GETREGS, task->tid, NULL, ret) == 0;
}

void ts_task_set_registers(const struct ts_task *task, const struct user_regs_struct *registers)
{
	ptrace(PTRACE_SETREGS, task->tid, NULL, registers);
}

uint64_t ts_task_read_mask(const struct ts_task *task)
{
	uint64_t mask = 0;
	ts_ptrace(PTRACE_GETSIGMASK, task->tid, sizeof(mask), (uintptr_t)&mask);
	return mask;
}

void ts_task_write_mask(const struct ts_task *task, uint64_t mask)
{
	ts_ptrace(PTRACE_SETSIGMASK, task->tid, sizeof(mask), (uintptr_t)&mask);
}

uint64_t ts_task_status(const struct ts_task *task, const char *field, int base)
{
	static char text[MAX_STATUS_SIZE];
	char path[sizeof("/proc/2147483647/status")], label[32];
	snprintf(path, sizeof(path), "/proc/%d/status", task->tid);
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);
	text[size < 0 ? 0 : size] = '\0';
	snprintf(label, sizeof(label), "\n%s:", field);
	const char *line = strstr(text, label);
	return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

/* What a thread is made to do for us, and what must be made good afterwards. */
struct errand {
	struct ts_tasks *tasks;
	struct ts_task *task;
	uint64_t mask, signals;
	int raised; /* The signal that it is to stop for, if that is no fault. */
	bool met_job_control;
};

/* A fault that is blocked would cost the program its handler. */
static struct errand begin_errand(struct ts_tasks *tasks, struct ts_task *task)
{
	struct errand errand = { tasks, task, .mask = ts_task_read_mask(task) };
	ts_task_write_mask(task, ~FAULTS);
	return errand;
}

static void end_errand(const struct errand *errand)
{
	struct ts_task *task = errand->task;
	ts_task_write_mask(task, errand->mask);
	for (int number = 1; number < NSIG; number++)
		if (errand->signals & TS_SIGNAL_BIT(number))
			syscall(SYS_tgkill, task->pid, task->tid, number);
	if (errand->met_job_control)
		ts_task_interrupt(task);
}

/* Run to the next stop at a system call or a fault, and return its signal. 0 if the thread has
 * ended, or another's exec has replaced it; that event stays in the queue. */
static int run(struct errand *errand, enum __ptrace_request request)
{
	struct ts_tasks *tasks = errand->tasks;
	struct ts_task *task = errand->task;
	for (size_t i = tasks->next_event; i < tasks->events.size; i++)
		if (tasks->events.data[i].tid == task->tid)
			return 0;
	while (ts_ptrace(request, task->tid, 0, 0) == 0) {
		do
			if (!queue_event(tasks, 0))
				return 0;
		while (ts_vector_last(&tasks->events)->tid != task->tid);
		int status = ts_vector_last(&tasks->events)->status, number = WSTOPSIG(status);
		if (!WIFSTOPPED(status) || status >> 16 == PTRACE_EVENT_EXEC)
			return 0;
		tasks->events.size--;
		siginfo_t info;
		if (status >> 16)
			errand->met_job_control |= number != SIGTRAP;
		else if (number == TS_SYSCALL_STOP || number == errand->raised ||
			 (number != SIGSTOP &&
			  ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info) == 0 &&
			  info.si_code > 0))
			return number;
		else
			errand->signals |= TS_SIGNAL_BIT(number);
	}
	return 0;
}

static void rewind_syscall(struct user_regs_struct *registers)
{
	registers->rip -= TS_SYSCALL_SIZE;
	registers->rax = registers->orig_rax;
	registers->orig_rax = -1;
}

long ts_task_call(struct ts_tasks *tasks, struct ts_task *task, uint64_t gate, long number,
		  const uint64_t arguments[4])
{
	struct user_regs_struct saved, call;
	if ((!gate && !task->is_in_syscall) || !ts_task_registers(task, &saved))
		return -ESRCH;
	call = saved;
	call.rdi = arguments[0];
	call.rsi = arguments[1];
	call.rdx = arguments[2];
	call.r10 = arguments[3];
	bool has_entered = task->is_in_syscall;
	if (has_entered) {
		call.orig_rax = number;
		rewind_syscall(&saved);
	} else {
		call.orig_rax = -1;
		call.rax = number;
		call.rip = gate;
	}
	task->is_in_syscall = task->is_cloning = false;
	struct errand errand = begin_errand(tasks, task);
	ts_task_set_registers(task, &call);
	int stop = has_entered ? TS_SYSCALL_STOP : run(&errand, PTRACE_SYSCALL);
	if (stop == TS_SYSCALL_STOP)
		stop = run(&errand, PTRACE_SYSCALL);
	if (!stop || !ts_task_registers(task, &call))
		return -ESRCH;
	ts_task_set_registers(task, &saved);
	end_errand(&errand);
	return stop == TS_SYSCALL_STOP ? (long)call.rax : -EFAULT;
}

void ts_task_step(struct ts_tasks *tasks, struct ts_task *task)
{
	struct errand errand = begin_errand(tasks, task);
	if (run(&errand, PTRACE_SINGLESTEP))
		end_errand(&errand);
}

void ts_task_raise(struct ts_tasks *tasks, struct ts_task *task, const siginfo_t *info)
{
	struct errand errand = begin_errand(tasks, task);
	errand.raised = info->si_signo;
	syscall(SYS_tgkill, task->pid, task->tid, info->si_signo);
	if (!run(&errand, PTRACE_SYSCALL))
		return;
	ptrace(PTRACE_SETSIGINFO, task->tid, NULL, info);
	end_errand(&errand);
}

void ts_task_repeat_syscall(const struct ts_task *task)
{
	struct user_regs_struct registers;
	if (!ts_task_registers(task, &registers))
		return;
	rewind_syscall(&registers);
	ts_task_set_registers(task, &registers);
}
