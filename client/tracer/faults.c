/* The signals that breakpoints and guards raise. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "client/console.h"
#include "client/recorder/claim.h"
#include "client/tracer/machine.h"
#include "client/tracer/tracer.h"
#include "common/clock.h"

enum {
	/* For each process. A read takes six stops, and a checksum may read every byte. */
	MAX_READS_SHOWN = 5000
};

static uint32_t record_module(struct ts_recording_header *recording, const struct ts_range *range)
{
	const struct ts_code_file *file = range->file;
	size_t path_size = strlen(file->path) + 1;
	struct ts_module_block *block =
		ts_claim_block(recording, TS_BLOCK_MODULE, sizeof(*block) + path_size);
	if (!block)
		return 0;
	block->load_bias = range->bias;
	block->inode = file->status.st_ino;
	block->device_major = major(file->status.st_dev);
	block->device_minor = minor(file->status.st_dev);
	block->is_program = file->is_program;
	block->has_breakpoints = true;
	block->segment_count = file->segment_count;
	memcpy(block->segments, file->segments, sizeof(block->segments));
	memcpy(block->path, file->path, path_size);
	uint64_t byte;
	for (const char *hex = file->build_id.text;
	     *hex && block->build_id_size < sizeof(block->build_id) &&
	     ts_parse_hex((struct ts_text){ hex, 2 }, &byte);
	     hex += 2)
		block->build_id[block->build_id_size++] = byte;
	return ((char *)block - (char *)recording) / TS_BLOCK_ALIGNMENT;
}

static void record_call(struct ts_recording_header *recording, const struct ts_task *task,
			struct ts_range *range, struct ts_site *site)
{
	site->is_called = true;
	if (!range->module) {
		uint32_t module = record_module(recording, range);
		ts_vector_for_each (other, &task->space->ranges)
			if (other->file == range->file && other->bias == range->bias)
				other->module = module;
	}
	struct ts_first_call_block *block =
		ts_claim_block(recording, TS_BLOCK_FIRST_CALL, sizeof(*block));
	if (!block)
		return;
	block->microseconds = ts_read_clock(CLOCK_REALTIME) / 1000;
	block->pid = task->pid;
	block->tid = task->tid;
	block->call.module = range->module;
	block->call.address = site->address;
}

/* Whether the breakpoint before the program counter is ours alone. It is then gone. */
static bool take_breakpoint(struct ts_tracer *tracer, struct ts_task *task)
{
	struct user_regs_struct registers;
	if (!ts_task_registers(task, &registers))
		return false;
	uint64_t address = --registers.rip;
	struct ts_range *range = ts_space_find(task->space, address);
	if (!range)
		return false;
	const struct ts_code_file *file = range->file;
	struct ts_site *site = ts_site_from(file, address - range->bias);
	if (site == file->sites.data + file->sites.size || site->address + range->bias > address)
		return false;
	/* Another thread may have had it removed since this one hit it. */
	char byte = 0;
	if (!range->is_armed &&
	    (!ts_space_read(task->space, address, &byte, 1) || byte == TS_BREAKPOINT))
		return false;
	if (site->address == file->empty_hook && !registers.rdi)
		tracer->recording->stopped = true;
	if (!site->is_called)
		record_call(tracer->recording, task, range, site);
	if (range->is_armed)
		ts_space_clear_site(&tracer->tasks, task->space, range, site);
	if (file->originals.data[site->original + (address - range->bias - site->address)] ==
	    TS_BREAKPOINT)
		return false;
	ts_task_set_registers(task, &registers);
	return true;
}

void ts_give_up_pages(struct ts_tracer *tracer, struct ts_task *task, struct ts_extent pages,
		      const char *deed)
{
	const struct ts_code_file *file = ts_space_disarm(&tracer->tasks, task, pages);
	if (file && !tracer->recording->stopped)
		ts_say_warning("the program %s code in %s, so later first calls in those pages are "
			       "missing",
			       deed, file->path);
}

static void show_code(struct ts_tracer *tracer, struct ts_task *task, uint64_t address)
{
	struct ts_extent pages = { address & -TS_PAGE_SIZE,
				   (address + TS_WIDEST_READ + TS_PAGE_SIZE - 1) & -TS_PAGE_SIZE };
	const struct ts_range *range = ts_space_find(task->space, address);
	/* Another thread has come first, or the pages changed just as this process was forked. */
	if (!range || !range->is_guarded) {
		ts_task_call(&tracer->tasks, task, task->space->gate, SYS_pkey_mprotect,
			     (uint64_t[4]){ pages.start, TS_PAGE_SIZE, PROT_READ | PROT_EXEC });
	} else if (task->space->reads_shown == MAX_READS_SHOWN) {
		ts_give_up_pages(tracer, task, pages, "reads much of the");
	} else {
		task->space->reads_shown++;
		ts_space_show(&tracer->tasks, task, pages);
		ts_signals_repair(&tracer->tasks, task, SIGTRAP);
	}
}

int ts_take_signal(struct ts_tracer *tracer, struct ts_task *task, int number)
{
	siginfo_t info;
	if ((number != SIGTRAP && number != SIGSEGV) ||
	    ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info) < 0)
		return number;
	/* A SIGTRAP that was waiting to be unblocked takes the place of the breakpoint's. */
	bool was_waiting = info.si_code <= 0 && (task->blocked & TS_SIGNAL_BIT(number));
	if (number == SIGTRAP && (info.si_code == SI_KERNEL || was_waiting) &&
	    take_breakpoint(tracer, task)) {
		ts_signals_repair(&tracer->tasks, task, number);
		if (was_waiting)
			syscall(SYS_tgkill, task->pid, task->tid, number);
		return 0;
	}
	if (number == SIGSEGV && info.si_code == SEGV_PKUERR && task->space->key &&
	    info.si_pkey == (unsigned)task->space->key) {
		ts_signals_repair(&tracer->tasks, task, number);
		show_code(tracer, task, (uintptr_t)info.si_addr);
		return 0;
	}
	return number;
}
