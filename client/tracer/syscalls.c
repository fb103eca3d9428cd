/* The system calls that bear on breakpoints. */
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "client/console.h"
#include "client/tracer/machine.h"
#include "client/tracer/tracer.h"
#include "client/tracer/waits.h"

#define HAS_ANOTHER_TRACER "is to be traced by another, such as a debugger or LeakSanitizer"

static struct ts_extent pages_at(uint64_t address, uint64_t size)
{
	uint64_t end = (address + size + TS_PAGE_SIZE - 1) & -TS_PAGE_SIZE;
	return (struct ts_extent){ address & -TS_PAGE_SIZE,
				   end < address ? address & -TS_PAGE_SIZE : end };
}

static void let_go(struct ts_tracer *tracer, struct ts_space *space, const char *cause)
{
	if (space->state == TS_SPACE_TRACED)
		ts_say_warning("a process %s, so its later first calls are missing; "
			       "-finstrument-functions has no such limit",
			       cause);
	ts_tracer_release(tracer, space);
}

/* A thread can have only one tracer, so the call waits until we have left. */
static void make_way(struct ts_tracer *tracer, struct ts_task *task, struct ts_space *space)
{
	let_go(tracer, space, HAS_ANOTHER_TRACER);
	space->is_evicted = true;
	space->users++;
	task->awaited = space;
}

static void enter_ptrace(struct ts_tracer *tracer, struct ts_task *task)
{
	uint64_t request = task->arguments[0];
	const struct ts_task *target = request == PTRACE_TRACEME ? task : NULL;
	if (request == PTRACE_ATTACH || request == PTRACE_SEIZE)
		target = ts_tasks_find(&tracer->tasks, (pid_t)task->arguments[1]);
	if (target == task)
		let_go(tracer, task->space, HAS_ANOTHER_TRACER);
	else if (target && target->space)
		make_way(tracer, task, target->space);
}

static void enter_clone(struct ts_tracer *tracer, struct ts_task *task)
{
	uint64_t flags = task->syscall == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0;
	if (task->syscall == SYS_clone)
		flags = (uint32_t)task->arguments[0];
	else if (task->syscall == SYS_clone3)
		ts_space_read(task->space, task->arguments[0], &flags, sizeof(flags));
	task->clone_flags = flags;
	task->is_cloning = true;
	if (flags & CLONE_UNTRACED) {
		make_way(tracer, task, task->space);
	} else if (!(flags & CLONE_VM)) {
		/* The child must not have breakpoints that we cannot take out. */
		struct ts_space *trial = ts_space_create(task->tid, NULL);
		if (!trial)
			let_go(tracer, task->space, "has closed its memory to tracers");
		ts_space_leave(trial);
	}
}

static enum ts_syscall_verdict enter_exec(struct ts_tracer *tracer, struct ts_task *task)
{
	if (!ts_runs_set_id_program(tracer, task))
		return TS_SYSCALL_GOES_ON;
	/* After vfork() the code is still the parent's, which is recorded further. */
	ts_vector_for_each (other, &tracer->tasks.all)
		if ((*other)->space == task->space && (*other)->pid != task->pid)
			return TS_SYSCALL_LEAVES;
	ts_tracer_release(tracer, task->space);
	return TS_SYSCALL_GOES_ON;
}

static void enter_mprotect(struct ts_tracer *tracer, struct ts_task *task)
{
	struct ts_extent pages = pages_at(task->arguments[0], task->arguments[1]);
	if (task->arguments[2] & PROT_WRITE)
		ts_give_up_pages(tracer, task, pages, "writes to the");
	else if (task->arguments[2] != (PROT_READ | PROT_EXEC) || task->syscall != SYS_mprotect)
		ts_space_unguard(&tracer->tasks, task, pages);
}

/* A filter may kill the process for the calls that a guard takes. */
static void enter_seccomp(struct ts_tracer *tracer, struct ts_task *task)
{
	task->space->may_guard = false;
	ts_space_unguard(&tracer->tasks, task, TS_ALL_ADDRESSES);
}

static enum ts_syscall_verdict enter(struct ts_tracer *tracer, struct ts_task *task)
{
	const uint64_t *arguments = task->arguments;
	switch (task->syscall) {
	case SYS_execve:
	case SYS_execveat:
		return enter_exec(tracer, task);
	case SYS_clone:
	case SYS_clone3:
	case SYS_fork:
	case SYS_vfork:
		enter_clone(tracer, task);
		break;
	case SYS_rt_sigaction:
		ts_signals_note_action(task);
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		enter_mprotect(tracer, task);
		break;
	case SYS_mremap:
		ts_give_up_pages(tracer, task, pages_at(arguments[0], arguments[1]), "moves the");
		break;
	case SYS_munmap: /* At once, since another thread may map the pages before this one returns.
			  */
		if (arguments[0] % TS_PAGE_SIZE == 0)
			ts_space_forget(task->space, pages_at(arguments[0], arguments[1]));
		break;
	case SYS_ptrace:
		enter_ptrace(tracer, task);
		break;
	case SYS_prctl:
		if ((int)arguments[0] == PR_SET_SECCOMP)
			enter_seccomp(tracer, task);
		break;
	case SYS_seccomp:
		enter_seccomp(tracer, task);
		break;
	default:
		break;
	}
	return TS_SYSCALL_GOES_ON;
}

static void leave_mmap(struct ts_tracer *tracer, struct ts_task *task, uint64_t address)
{
	const uint64_t *arguments = task->arguments;
	struct ts_extent pages = pages_at(address, arguments[1]);
	ts_space_forget(task->space, pages);
	if (!(arguments[2] & PROT_EXEC) ||
	    (arguments[3] & (MAP_TYPE | MAP_ANONYMOUS)) != MAP_PRIVATE ||
	    task->space->state != TS_SPACE_TRACED)
		return;
	char link[sizeof("/proc/2147483647/fd/-2147483648")];
	snprintf(link, sizeof(link), "/proc/%d/fd/%d", task->tid, (int)arguments[4]);
	struct ts_code_file *file = ts_code_file_get(&tracer->files, link, NULL, false);
	if (file)
		ts_space_arm(&tracer->tasks, task, file, pages, arguments[5],
			     arguments[2] == (PROT_READ | PROT_EXEC));
}

/* A guard stops the kernel too, when it reads code for a call such as write(). */
static void leave_with_efault(struct ts_tracer *tracer, struct ts_task *task)
{
	long number = task->syscall;
	struct ts_extent pages = TS_ALL_ADDRESSES;
	if (number == SYS_write || number == SYS_pwrite64 || number == SYS_sendto)
		pages = pages_at(task->arguments[1], task->arguments[2]);
	else if (number != SYS_writev && number != SYS_pwritev && number != SYS_pwritev2 &&
		 number != SYS_sendmsg)
		pages = pages_at(
			task->arguments[ts_space_find(task->space, task->arguments[0]) ? 0 : 1], 1);
	if (!ts_space_is_guarded(task->space, pages))
		return;
	ts_give_up_pages(tracer, task, pages, "hands the kernel its");
	if (!ts_space_is_guarded(task->space, pages))
		ts_task_repeat_syscall(task);
}

static void leave(struct ts_tracer *tracer, struct ts_task *task, long result, bool has_failed)
{
	long number = task->syscall;
	if (number == SYS_rt_sigprocmask || number == SYS_rt_sigreturn)
		task->blocked = ts_task_read_mask(task);
	else if (number == SYS_mmap && !has_failed)
		leave_mmap(tracer, task, result);
	else if (number == SYS_mremap && !has_failed)
		ts_space_forget(task->space, pages_at(result, task->arguments[2]));
	else if (number == SYS_execve && !has_failed && task->space->state == TS_SPACE_TRACED)
		ts_begin_program(tracer, task);
	else if (result == -EFAULT)
		leave_with_efault(tracer, task);
	else if (result == -EINTR)
		ts_resume_wait(task);
}

enum ts_syscall_verdict ts_follow_syscall(struct ts_tracer *tracer, struct ts_task *task)
{
	struct __ptrace_syscall_info info = { 0 };
	ts_ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), (uintptr_t)&info);
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
		task->is_in_syscall = true;
		task->syscall = info.arch == TS_AUDIT_ARCH ? (long)info.entry.nr : -1;
		memcpy(task->arguments, info.entry.args, sizeof(task->arguments));
		ts_note_wait(task);
		return enter(tracer, task);
	}
	ts_end_shield(task);
	bool has_entered = task->is_in_syscall;
	task->is_in_syscall = task->is_cloning = false;
	if (info.op == PTRACE_SYSCALL_INFO_EXIT && has_entered)
		leave(tracer, task, info.exit.rval, info.exit.is_error);
	return TS_SYSCALL_GOES_ON;
}
