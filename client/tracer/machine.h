/** @file
 * What the tracer knows of the processor, besides the registers in task.c. */
#ifndef TS_TRACER_MACHINE_H
#define TS_TRACER_MACHINE_H

#include <elf.h>
#include <linux/audit.h>
#include <stdint.h>

#define TS_MACHINE EM_X86_64
#define TS_AUDIT_ARCH AUDIT_ARCH_X86_64
#define TS_PAGE_SIZE UINT64_C(4096)
/* int3. When it traps, the program counter is past it. */
#define TS_BREAKPOINT ((char)0xcc)
#define TS_SYSCALL_INSTRUCTION "\x0f\x05"

enum {
	TS_SYSCALL_SIZE = sizeof(TS_SYSCALL_INSTRUCTION) - 1,
	TS_RED_ZONE = 128,
	TS_WIDEST_READ = 64,
};

#endif
