/* Linked into a program that is compiled with -finstrument-functions. At each function's first call
 * it prints the function and the hook's return address, and in turn a stack of ASan's or glibc's,
 * or leaks a block. A timer adds stacks that run through a signal. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

extern char program_start __asm__("__executable_start");
static char seen[1 << 24];
static volatile sig_atomic_t is_busy;
static void *volatile leaked;

static void print_stack(int way)
{
	void *stack[64];
	dprintf(2, "\n");
	if (way % 2)
		backtrace_symbols_fd(stack, backtrace(stack, 64), 2);
	else
		__sanitizer_print_stack_trace();
	dprintf(2, "\n");
}

/* It interrupts the program at any instruction. */
static void on_timer(int number)
{
	static int count;
	(void)number;
	if (!is_busy && count < 60)
		print_stack(count++);
}

void __cyg_profile_func_enter(void *function, void *caller)
{
	static int count;
	size_t offset = (char *)function - &program_start;
	(void)caller;
	if (offset >= sizeof(seen) || seen[offset])
		return;
	is_busy = 1;
	seen[offset] = 1;
	dprintf(2, "\ncall %#zx %#tx\n", offset,
		(char *)__builtin_return_address(0) - &program_start);
	/* The leak's stack is unwound by frame pointers, which optimized code lacks. */
	if (count % 3 == 2)
		leaked = malloc(1);
	else
		print_stack(count % 3);
	if (++count == 2) {
		sigaction(SIGPROF,
			  &(struct sigaction){ .sa_handler = on_timer, .sa_flags = SA_RESTART },
			  NULL);
		setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 4000 }, { 0, 4000 } }, NULL);
	}
	is_busy = 0;
}

void __cyg_profile_func_exit(void *function, void *caller)
{
}

__attribute__((constructor)) static void print_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	if (!maps)
		abort();
	for (char line[4096]; fgets(line, sizeof(line), maps);)
		dprintf(2, "%s", line);
	fclose(maps);
}

__attribute__((destructor)) static void stop(void)
{
	is_busy = 1;
}
