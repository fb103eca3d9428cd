/* A program for AArch64 without a C library, which samples itself as perf would. At each illegal
 * instruction it prints x0 to x30, sp, pc, the size of its stack, and the stack. */
#define APART __attribute__((noinline, disable_tail_calls))
#define UNUSED __attribute__((unused))
#define SAMPLE() __asm__ volatile("udf #0" ::: "memory")

enum {
	WRITE = 64,
	EXIT = 93,
	SIGACTION = 134,
	SIGILL = 4,
	SIGTRAP = 5,
	SIGINFO_AND_RESTORER = 0x4000004,
	CONTEXT_REGISTERS = 23, /* In words. */
};

static unsigned long top;

static inline __attribute__((always_inline)) void call(long number, long a, long b, long c, long d)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
}

static void print_sample(UNUSED int number, UNUSED void *info, unsigned long *context)
{
	unsigned long *registers = context + CONTEXT_REGISTERS, size = top - registers[31];
	call(WRITE, 1, (long)registers, 33 * 8, 0);
	call(WRITE, 1, (long)&size, 8, 0);
	call(WRITE, 1, registers[31], size, 0);
	registers[32] += 4;
}

APART void leaf(void)
{
	SAMPLE();
}

static inline __attribute__((always_inline)) void inlined(void)
{
	leaf();
}

APART void varying(long size)
{
	volatile char room[size];
	room[0] = 0;
	inlined();
	SAMPLE();
}

APART void handler(UNUSED int number, UNUSED void *info, unsigned long *context)
{
	leaf();
	context[CONTEXT_REGISTERS + 32] += 4;
}

APART void interrupted(void)
{
	__asm__ volatile("brk #0" ::: "memory");
}

void restore(void);

APART void start(unsigned long stack)
{
	top = stack;
	long action[] = { (long)print_sample, SIGINFO_AND_RESTORER, (long)restore, 0 };
	call(SIGACTION, SIGILL, (long)action, 0, 8);
	action[0] = (long)handler;
	call(SIGACTION, SIGTRAP, (long)action, 0, 8);
	varying(stack & 0xff0);
	interrupted();
	call(EXIT, 0, 0, 0, 0);
}

__asm__(".globl _start; .type _start, %function; _start: .cfi_startproc; .cfi_undefined x30\n"
	"mov x0, sp; bl start; .cfi_endproc; .size _start, . - _start; nop\n"
	".type restore, %function; restore: mov x8, #139; svc #0; .size restore, . - restore");
