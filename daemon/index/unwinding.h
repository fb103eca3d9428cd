/** @file
 * How the daemon talks to `tracesym-indexer unwind`. The rest of protocol.h holds for it too.
 *
 * The roles are `trace`; `program N` and then `debug N`, for the module numbered N; and last
 * `stacks`. That is a pipe of requests, each a struct ts_unwind_request, its mappings, and its
 * stack's bytes unless they are in the trace. For each, it prints a struct ts_unwound_stack and its
 * frames. All is in the machine's byte order. */
#ifndef TS_INDEX_UNWINDING_H
#define TS_INDEX_UNWINDING_H

#include <stdint.h>

enum {
	TS_UNWIND_REGISTERS = 32,
	TS_X86_64_STACK_POINTER = 7,
	TS_AARCH64_STACK_POINTER = 31,
	TS_MAX_UNWIND_MODULES = 10000,
	TS_MAX_UNWIND_MAPPINGS = 1 << 16,
	TS_MAX_UNWIND_STACK = 64 << 20,
	TS_MAX_UNWOUND_FRAMES = 10000,
};

/** For `mapping_count`: those of the request before. */
#define TS_SAME_MAPPINGS UINT32_MAX

/** Code in memory. A list of them is in order of address, and none overlaps another. */
struct ts_unwind_mapping {
	uint64_t start, end;
	uint64_t location; /* Of `start`. In a module that has a program, an offset in that file. */
	uint64_t module;
};

struct ts_unwind_request {
	uint32_t machine; /* EM_X86_64 or EM_AARCH64, little-endian. */
	uint32_t mapping_count;
	uint32_t stack_size; /* Its bytes begin at the stack pointer. */
	uint32_t known;	     /* A bit for each of `registers`, which DWARF numbers. */
	uint64_t address;
	uint64_t stack_offset; /* In the trace. 0: the bytes follow. */
	uint64_t registers[TS_UNWIND_REGISTERS];
};

/** Why a stack has no more frames. */
enum ts_unwind_end {
	TS_UNWIND_COMPLETE,
	TS_UNWIND_NO_PROGRAM, /* The module has none, or only a debug file. */
	TS_UNWIND_NO_RULE,    /* Its unwind tables do not cover the code, or ask for the unknown. */
	TS_UNWIND_SHORT_STACK, /* The caller lies beyond the bytes that were saved. */
	/** The module's rules lead out of the code, or a return address in it follows no call. */
	TS_UNWIND_CONTRADICTION,
	TS_UNWIND_END_COUNT
};

struct ts_unwound_stack {
	uint32_t frame_count;
	uint32_t end;	 /* An enum ts_unwind_end. */
	uint32_t module; /* That it ended for, or UINT32_MAX. */
};

/** Innermost first. */
struct ts_unwound_frame {
	uint64_t location;
	uint32_t module;
	uint32_t is_return_address;
};

#endif
