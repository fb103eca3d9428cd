/* Crashes in the way that its first argument names, while two other threads wait. With a second
 * and a third, Crashpad's handler at that path first dumps it into that folder.
 *
 * A secret lies in the heap, in globals, on the stacks, and in registers. It is put together at run
 * time, so that the program's own file lacks it. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
/* After a call, so that it is no jump. */
#define RETURN_HERE() __asm__ volatile("" ::: "memory")

enum {
	STACK_SIZE = 128 << 10,
	LARGE_HEAP_SIZE = 20 << 20,
	SECRET_SIZE = 64,
};

static char global_secret[SECRET_SIZE];
static char **arguments;
static int *volatile nowhere = (int *)8; // NOLINT(performance-no-int-to-ptr): it is to fault.
static void (*volatile nothing)(void);
static void *volatile kept;
static volatile int forever = 1;
static volatile long sleepers[2];

APART static void *hide(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)bytes)[i] = (char)("TFDSFU\"\""[i % 8] - 1);
	return kept = bytes;
}

static char *in_heap(size_t size)
{
	return (char *)hide(malloc(3 * size), 3 * size) + size;
}

INLINED void store(int *place)
{
	*place = 1;
}

APART static void fault(void)
{
	char secret[SECRET_SIZE];
	hide(secret, sizeof(secret));
	__asm__ volatile("" ::"r"(*(volatile long *)secret));
	store(nowhere);
	kept = NULL;
}

APART static void vary(void)
{
	hide(__builtin_alloca(SECRET_SIZE + forever), SECRET_SIZE);
	fault();
	RETURN_HERE();
}

APART static void call_null(void)
{
	nothing();
	RETURN_HERE();
}

APART static void recurse(void) // NOLINT(misc-no-recursion): it is to overflow.
{
	if (forever)
		recurse();
	RETURN_HERE();
}

APART static void smash(void)
{
	memset((void *)((char **)__builtin_frame_address(0) + 1), 'A', sizeof(void *));
	fault();
	RETURN_HERE();
}

APART static void read_clock(void)
{
	clock_getres(CLOCK_MONOTONIC, (struct timespec *)nowhere);
	RETURN_HERE();
}

/* As a part of glibc's clone(), it has no unwind tables. */
void bare(void);
#ifdef __x86_64__
__asm__(".text; .type bare, @function; bare: nop; movl $1, 8; ret; .size bare, . - bare");
#else
__asm__(".text; bare: ret");
#endif

APART static void call_bare(void)
{
	bare();
	RETURN_HERE();
}

/* Made at run time, it keeps a frame pointer and calls its argument. */
APART static void run_jit(void)
{
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(fault);
	RETURN_HERE();
}

APART static void run_coroutine(void)
{
	static ucontext_t coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack =
		(stack_t){ .ss_sp = in_heap(LARGE_HEAP_SIZE / 3), .ss_size = STACK_SIZE };
	makecontext(&coroutine, vary, 0);
	setcontext(&coroutine);
	RETURN_HERE();
}

static void give_up(int number)
{
	(void)number;
	abort();
}

/* The handler's stack lies in the heap. */
static void handle(const struct sigaction *action)
{
	sigaltstack(&(stack_t){ .ss_sp = in_heap(STACK_SIZE), .ss_size = STACK_SIZE }, NULL);
	sigaction(SIGSEGV, action, NULL);
}

/* So that a dump finds it at a known place. */
static void wait_for_sleep(const volatile long *tid)
{
	for (char text[256] = ""; !strstr(text, ") S ");) {
		usleep(1000);
		snprintf(text, sizeof(text), "/proc/self/task/%ld/stat", *tid);
		int fd = open(text, O_RDONLY);
		if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
			close(fd);
	}
}

static void wait_for_sleepers(void)
{
	wait_for_sleep(&sleepers[0]);
	wait_for_sleep(&sleepers[1]);
}

/* When it returns, the fault comes again and makes a core. */
static void call_crashpad(int number, siginfo_t *info, void *context)
{
	static struct {
		void *info, *context;
		int tid;
	} exception;
	static char database[4096], trace[64];
	exception.info = info;
	exception.context = context;
	exception.tid = (int)syscall(SYS_gettid);
	snprintf(database, sizeof(database), "--database=%s", arguments[3]);
	snprintf(trace, sizeof(trace), "--trace-parent-with-exception=%p", (void *)&exception);
	prctl(PR_SET_PTRACER, getpid()); /* Under Yama, a child may not trace it otherwise. */
	pid_t child = fork();
	if (!child)
		_exit(execl(arguments[2], arguments[2], database, "--no-periodic-tasks", trace,
			    NULL));
	waitpid(child, NULL, 0);
	wait_for_sleepers();
	signal(number, SIG_DFL);
}

APART static void *wait_forever(void *tid)
{
	char secret[SECRET_SIZE];
	hide(secret, sizeof(secret));
	kept = NULL;
	*(volatile long *)tid = syscall(SYS_gettid);
	while (forever)
		pause();
	return NULL;
}

static void *run_thread(void *function)
{
	wait_for_sleep(&(long){ getpid() });
	((void (*)(void))function)();
	RETURN_HERE();
	return NULL;
}

APART static pthread_t start(void *(*function)(void *), void *argument, void *stack)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 2 * (size_t)STACK_SIZE);
	if (stack)
		pthread_attr_setstack(&attributes, stack, STACK_SIZE);
	pthread_create(&thread, &attributes, function, argument);
	return thread;
}

APART static void fault_in_thread(void)
{
	pthread_join(start(run_thread, (void *)vary, NULL), NULL);
	RETURN_HERE();
}

int main(int count, char **given)
{
	static const struct {
		const char *name;
		void (*function)(void);
	} ways[] = { { "fault", vary },
		     { "null", call_null },
		     { "overflow", recurse },
		     { "smash", smash },
		     { "vdso", read_clock },
		     { "jit", run_jit },
		     { "coroutine", run_coroutine },
		     { "thread", fault_in_thread },
		     { "abort", abort },
		     { "bare", call_bare } };
	arguments = given;
	hide(global_secret, sizeof(global_secret));
	start(wait_forever, (void *)&sleepers[0], NULL);
	start(wait_forever, (void *)&sleepers[1], in_heap(STACK_SIZE));
	wait_for_sleepers();
	if (count > 3)
		handle(&(struct sigaction){ .sa_sigaction = call_crashpad,
					    .sa_flags = SA_SIGINFO | SA_ONSTACK });
	else if (strstr(given[1], "handled"))
		handle(&(struct sigaction){ .sa_handler = give_up, .sa_flags = SA_ONSTACK });
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
		if (strstr(given[1], ways[i].name))
			ways[i].function();
	return EXIT_FAILURE;
}
