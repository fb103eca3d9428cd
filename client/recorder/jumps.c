/* Stands in front of the functions that leave calls without returning from them, or change stacks.
 * Only the shared library has this file, since a static program could not reach the originals. */
#ifdef __x86_64__

#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include "client/recorder/loader.h"
#include "client/recorder/tree.h"
#include "common/cleanup.h"

/* Each is a name, and the number by which its stub tells ts_before_jump() of it. */
#define JUMPS(X)                                                                                   \
	X(longjmp, 0)                                                                              \
	X(_longjmp, 1)                                                                             \
	X(siglongjmp, 2)                                                                           \
	X(__longjmp_chk, 3)                                                                        \
	X(setcontext, 4)                                                                           \
	X(swapcontext, 5)                                                                          \
	X(__cxa_begin_catch, 6)

#define NUMBER(name, number) JUMP_##name = (number),
enum jump {
	JUMPS(NUMBER)
};

/* It ends by jumping to the original, which must see the program's own frame. */
#define STUB(name, number)                                                                         \
	".globl " #name "\n.type " #name ", @function\n" #name ":\n"                               \
	".cfi_startproc\n"                                                                         \
	"endbr64\n"                                                                                \
	"sub $24, %rsp\n.cfi_adjust_cfa_offset 24\n"                                               \
	"mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\n"                                                    \
	"mov $" #number ", %edx\nlea 32(%rsp), %rcx\n"                                             \
	"call ts_before_jump\n"                                                                    \
	"mov (%rsp), %rdi\nmov 8(%rsp), %rsi\n"                                                    \
	"add $24, %rsp\n.cfi_adjust_cfa_offset -24\n"                                              \
	"jmp *%rax\n"                                                                              \
	".cfi_endproc\n.size " #name ", . - " #name "\n"
__asm__(".pushsection .text\n" JUMPS(STUB) ".popsection");

#define NAME(name, number) #name,
static const char *const names[] = { JUMPS(NAME) };
static void *originals[TS_ARRAY_SIZE(names)];

static bool reads_jump_buffers;
static const void *context_end; /* Where a function from makecontext() returns to. */

/* glibc hides it with the thread's pointer guard and a rotation. */
static const char *stack_pointer_in(const struct __jmp_buf_tag *buffer)
{
	enum {
		STACK_POINTER = 6,
		ROTATION = 17
	};
	uint64_t value = buffer->__jmpbuf[STACK_POINTER], guard;
	__asm__("mov %%fs:0x30, %0" : "=r"(guard));
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return (const char *)((value >> ROTATION | value << (64 - ROTATION)) ^ guard);
}

static const char *const *stack_pointer_of(const ucontext_t *context)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return (const char *const *)context->uc_mcontext.gregs[REG_RSP];
}

__attribute__((constructor)) static void find_originals(void)
{
	TS_STEP_ASIDE();
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++)
		originals[i] = dlsym(RTLD_NEXT, names[i]);
	dlerror();

	/* Neither layout is promised, so each is tried on an example. */
	jmp_buf example;
	if (!_setjmp(example))
		reads_jump_buffers = (uintptr_t)example - (uintptr_t)stack_pointer_in(example) <
				     2 * (sizeof(ucontext_t) + sizeof(example) + sizeof(aside_));
	static void *stack[32];
	static ucontext_t context = { .uc_stack = { .ss_sp = stack, .ss_size = sizeof(stack) } };
	makecontext(&context, abort, 0);
	context_end = *stack_pointer_of(&context);
}

static void *find_in(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = handle ? dlsym(handle, name) : NULL;
	if (handle)
		dlclose(handle);
	return symbol;
}

/* A C program's plugin brings a C++ runtime that only the plugin sees, and that may go with it. */
static void *find_late(const char *name, void *caller)
{
	TS_STEP_ASIDE();
	struct ts_loaded_object object;
	void *original = dlsym(RTLD_NEXT, name);
	if (!original && ts_find_object(caller, &object) && *object.name)
		original = find_in(object.name, name);
	/* The plugin may link this library too. */
	if (!original || (ts_find_object(original, &object) && object.map_start <= (void *)names &&
			  (void *)names < object.map_end))
		original = find_in("libstdc++.so.6", name);
	if (!original && !(original = find_in("libc++abi.so.1", name))) {
		dprintf(STDERR_FILENO, "tracesym: no library defines %s\n", name);
		abort();
	}
	dlerror();
	return original;
}

static void resume_context(const char *from, const ucontext_t *context)
{
	const char *const *pointer = stack_pointer_of(context);
	/* Only makecontext() sets `uc_stack`. */
	const stack_t *fresh = *pointer == context_end ? &context->uc_stack : NULL;
	if (fresh && (uintptr_t)pointer - (uintptr_t)fresh->ss_sp >= fresh->ss_size)
		fresh = NULL;
	ts_tree_resume(ts_switch_stack(from, (const char *)pointer, fresh), (const char *)pointer,
		       TS_RESUMED);
}

static void follow(const void *first, const void *second, enum jump jump, const char *from)
{
	if (jump == JUMP___cxa_begin_catch) {
		ts_tree_resume(ts_stack_at(from, from, false), from, TS_CAUGHT);
	} else if (jump == JUMP_setcontext || jump == JUMP_swapcontext) {
		resume_context(from, jump == JUMP_setcontext ? first : second);
	} else if (reads_jump_buffers) {
		const char *to = stack_pointer_in(first);
		ts_tree_resume(ts_switch_stack(from, to, NULL), to, TS_JUMPED);
	}
}

/** @p first and @p second are the arguments, and @p from is the caller's stack pointer. Returns the
 * original. */
void *ts_before_jump(const void *first, const void *second, enum jump jump, void *const *from);

__attribute__((used)) void *ts_before_jump(const void *first, const void *second, enum jump jump,
					   void *const *from)
{
	const struct ts_recording_header *shared = ts_shared;
	if (shared && ts_follows_stacks(shared->kind) && !shared->stopped && !ts_is_aside)
		follow(first, second, jump, (const char *)from);
	return originals[jump] ? originals[jump] : find_late(names[jump], from[-1]);
}

#endif
