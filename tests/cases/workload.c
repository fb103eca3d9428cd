/* A program for perf to record. Under `-e page-faults -c 1`, each page that it touches is one
 * sample, so the count of every stack is known. The first argument chooses the work. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define INLINED static inline __attribute__((always_inline))

static const size_t page = 4096;
static volatile long sink;

APART char *fresh(size_t pages)
{
	char *memory =
		mmap(0, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, pages * page, MADV_NOHUGEPAGE);
	return memory;
}

INLINED void poke(volatile char *byte)
{
	*byte = 1;
}

APART void touch(size_t pages)
{
	char *memory = fresh(pages);
	for (size_t i = 0; i < pages; i++)
		poke(memory + i * page);
}

INLINED void helper(size_t pages)
{
	touch(pages);
}

APART void heavy(void)
{
	helper(60);
}

APART void light(void)
{
	touch(20);
}

APART void burn(long milliseconds)
{
	clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
	while (clock() < end)
		for (int i = 0; i < 200000; i++)
			sink += i;
}

APART void slow(void)
{
	burn(30);
}

APART void quick(void)
{
	burn(10);
}

APART void *in_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	touch(7);
	return unused;
}

APART void in_child(void)
{
	touch(11);
}

APART void after_exec(void)
{
	touch(13);
}

/* Two libraries come and go at one address. */
APART void in_plugin(const char *path, size_t pages)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*run)(void (*)(size_t), size_t) = dlsym(library, "run");
	printf("%p\n", (void *)run);
	run(touch, pages);
	dlclose(library);
}

APART void family(char **arguments)
{
	pthread_t thread;
	pthread_create(&thread, 0, in_thread, 0);
	pthread_join(thread, 0);
	if (!fork()) {
		in_child();
		execl(arguments[0], "again", "exec", (char *)0);
	}
	wait(0);
	in_plugin(arguments[2], 3);
	in_plugin(arguments[3], 5);
}

APART void handler(int number)
{
	touch(number);
}

APART void interrupted(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	raise(SIGUSR1);
}

APART void deep(int levels)
{
	volatile char room[1000];
	room[0] = 0;
	levels ? deep(levels - 1) : touch(9);
}

APART void realigned(size_t size)
{
	_Alignas(64) volatile char aligned[64];
	volatile char varying[size];
	aligned[0] = varying[0] = 0;
	touch(4);
}

APART void fiber(void)
{
	touch(6);
}

APART void in_context(void)
{
	static char stack[64 << 10];
	ucontext_t caller, callee;
	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) / 2 };
	callee.uc_link = &caller;
	memset(stack, 0, sizeof(stack));
	makecontext(&callee, fiber, 0);
	swapcontext(&caller, &callee);
}

/* It has a frame pointer and no unwind table. */
void without_table(size_t pages);
__asm__(".text; .type without_table, @function; without_table:\n"
	"push %rbp; mov %rsp, %rbp; call touch; pop %rbp; ret\n"
	".size without_table, . - without_table");

/* Its table says that a pointer into `heavy` is its return address. */
void wrong_table(size_t pages);
__asm__(".text; .type wrong_table, @function; wrong_table: .cfi_startproc\n"
	"lea heavy+4(%rip), %rax; push %rax; call touch; pop %rax; ret; .cfi_endproc\n"
	".size wrong_table, . - wrong_table");

/* Three functions that call `touch`. The map gives two names to the last. */
APART void jit(void)
{
	static const char code[16] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
	char path[64], *memory = mmap(0, page, PROT_READ | PROT_WRITE | PROT_EXEC,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sprintf(path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	if (!map)
		abort();
	fprintf(map, "%lx d JS:*first /a b.js:1\n%p 0x10 int Second.run(int, long)\n", (long)memory,
		memory + 16);
	fprintf(map, "%p 10 old\n%p 8 new\n", memory + 32, memory + 32);
	fclose(map);
	puts(path);
	for (size_t i = 0; i < 3; i++) {
		memcpy(memory + 16 * i, code, sizeof(code));
		((void (*)(size_t, void (*)(size_t)))(memory + 16 * i))(i + 2, touch);
	}
}

APART void in_kernel(void)
{
	static char bytes[1 << 20];
	int fd = open("/dev/urandom", O_RDONLY);
	for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
		sink += read(fd, bytes, sizeof(bytes));
}

APART void in_vdso(void)
{
	struct timespec now;
	for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

int main(int count, char **arguments)
{
	const char *work = count > 1 ? arguments[1] : "";
	if (!strcmp(work, "time")) {
		for (int i = 0; i < 10; i++) {
			slow();
			quick();
		}
	} else if (!strcmp(work, "family")) {
		family(arguments);
	} else if (!strcmp(work, "exec")) {
		after_exec();
	} else if (!strcmp(work, "odd")) {
		interrupted();
		deep(20);
		realigned(count);
		in_context();
		without_table(5);
		wrong_table(2);
	} else if (!strcmp(work, "jit")) {
		jit();
	} else if (!strcmp(work, "system")) {
		in_kernel();
		in_vdso();
	} else {
		heavy();
		light();
	}
	/* perf writes once a part of its buffer is full. */
	if (!strcmp(work, "wait")) {
		for (int i = 0; i < 50; i++) {
			memset(fresh(100), 1, 100 * page);
			usleep(1000);
		}
		sink = write(STDOUT_FILENO, "done\n", 5) + getchar();
	}
	return 0;
}
