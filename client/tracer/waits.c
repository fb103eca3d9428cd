#include "client/tracer/waits.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "client/tracer/machine.h"
#include "client/tracer/signals.h"
#include "common/clock.h"

/* glibc names it from 2.33 on. */
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

enum {
	/* The kernel's own result for a call that is made again unless a handler runs. */
	ERESTARTNOHAND = 514
};

static const struct wait {
	long syscall;
	enum {
		UNKNOWN,
		MILLISECONDS,
		TIMESPEC
	} form; /* Of its timeout. */
	int argument;
	int timed_out; /* Its result then. */
} waits[] = {
	{ SYS_epoll_wait, MILLISECONDS, 3, 0 },
	{ SYS_epoll_pwait, MILLISECONDS, 3, 0 },
	{ SYS_epoll_pwait2, TIMESPEC, 3, 0 },
	{ SYS_rt_sigtimedwait, TIMESPEC, 2, -EAGAIN },
	{ SYS_semtimedop, TIMESPEC, 3, -EAGAIN },
	{ SYS_io_getevents, TIMESPEC, 4, 0 },
	{ .syscall = SYS_semop },
	{ .syscall = SYS_io_uring_enter },
	/* On a socket with a timeout. */
	{ .syscall = SYS_accept },
	{ .syscall = SYS_accept4 },
	{ .syscall = SYS_read },
	{ .syscall = SYS_readv },
	{ .syscall = SYS_recvfrom },
	{ .syscall = SYS_recvmsg },
	{ .syscall = SYS_recvmmsg },
	{ .syscall = SYS_write },
	{ .syscall = SYS_writev },
	{ .syscall = SYS_sendto },
	{ .syscall = SYS_sendmsg },
	{ .syscall = SYS_sendmmsg },
	{ .syscall = SYS_sendfile },
	{ .syscall = SYS_splice },
	{ .syscall = SYS_connect },
};

static const struct wait *find_wait(long syscall)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(waits); i++)
		if (waits[i].syscall == syscall)
			return &waits[i];
	return NULL;
}

bool ts_is_fragile_wait(long syscall)
{
	return find_wait(syscall);
}

void ts_note_wait(struct ts_task *task)
{
	if (!task->is_repeating)
		task->entered_at = ts_now();
	task->is_repeating = false;
}

static bool is_overdue(const struct ts_task *task, const struct wait *wait)
{
	int64_t waited = ts_now() - task->entered_at;
	uint64_t argument = task->arguments[wait->argument];
	struct timespec timeout;
	if (wait->form == MILLISECONDS)
		return (int)argument >= 0 && waited >= (int)argument * TS_MILLISECOND;
	return wait->form == TIMESPEC && argument &&
	       ts_space_read(task->space, argument, &timeout, sizeof(timeout)) &&
	       timeout.tv_sec <= waited / TS_SECOND &&
	       timeout.tv_sec * TS_SECOND + timeout.tv_nsec <= waited;
}

/* The timeout begins anew each time, so without a check a steady signal would put it off for ever.
 */
void ts_resume_wait(struct ts_task *task)
{
	const struct wait *wait = find_wait(task->syscall);
	struct user_regs_struct registers;
	if (!wait || !ts_task_registers(task, &registers))
		return;
	task->is_repeating = !is_overdue(task, wait);
	registers.rax = task->is_repeating ? -ERESTARTNOHAND : wait->timed_out;
	ts_task_set_registers(task, &registers);
	ts_task_interrupt(task); /* The kernel looks at that result only if the thread was woken. */
}

static bool may_be_cut_short(const struct ts_task *task)
{
	switch (task->syscall) {
	case SYS_write:
	case SYS_writev:
	case SYS_pwritev2:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_sendfile:
	case SYS_splice:
	case SYS_vmsplice:
	case SYS_copy_file_range:
	case SYS_recvmmsg:
	case SYS_getrandom:
		return true;
	case SYS_recvfrom:
		return task->arguments[3] & MSG_WAITALL;
	case SYS_recvmsg:
		return task->arguments[2] & MSG_WAITALL;
	case SYS_read: /* From a device such as /dev/urandom. */
		return task->arguments[2] > TS_PAGE_SIZE;
	default:
		return false;
	}
}

bool ts_is_in_transfer(const struct ts_task *task)
{
	return task->is_in_syscall && task->syscall != SYS_read && may_be_cut_short(task);
}

void ts_shield_transfer(struct ts_task *task)
{
	if (!task->is_in_syscall || !may_be_cut_short(task))
		return;
	uint64_t mask = ts_task_read_mask(task);
	if ((task->shield = ts_ignored_signals(task->actions) & ~mask))
		ts_task_write_mask(task, mask | task->shield);
}

void ts_end_shield(struct ts_task *task)
{
	if (task->shield)
		ts_task_write_mask(task, ts_task_read_mask(task) & ~task->shield);
	task->shield = 0;
}
