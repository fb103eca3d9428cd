/** @file
 * How the daemon talks to `tracesym-indexer unwind`. The rest of protocol.h holds for it too.
 *
 * The roles are `trace`; `program N` and then `debug N`, for the module numbered N; and last
 * `stacks`. That is a pipe of requests, each a struct ts_unwind_request, its mappings, and its
 * stack's bytes unless they are in the trace. For each, it prints a struct ts_unwound_stack and its
 * frames. All is in the machine's byte order.
 *
 * A thread of a dump has no stack of its own: the first request's bytes are a struct
 * ts_unwind_memory, which serves those that follow. */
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
	/** Of a dump's thread that has more, so many of those are its outermost. */
	TS_OUTERMOST_FRAMES = 100,
};

/** Where a module's first page is at link time, if its first segment begins at @p address. */
static inline uint64_t ts_first_page(uint64_t address)
{
	return address & ~UINT64_C(0xfff);
}

/** For `mapping_count`: those of the request before. */
#define TS_SAME_MAPPINGS UINT32_MAX

/** Code in memory. A list of them is in order of address, and none overlaps another. */
struct ts_unwind_mapping {
	uint64_t start, end;
	/** Of `start`. In a module that has a program, an offset in that file, or for a dump, the
	 * distance from the module's first page. */
	uint64_t location;
	uint64_t module; /* In a dump, UINT32_MAX for code that is of none. */
};

/** Three sorted lists of 64-bit words follow it: the start and the end of each range that is known,
 * the address and the value of each word there that is not 0, and the address of each signal frame.
 */
struct ts_unwind_memory {
	uint64_t range_count, word_count, signal_frame_count;
};

struct ts_unwind_request {
	uint16_t machine; /* EM_X86_64 or EM_AARCH64, little-endian. */
	uint16_t is_of_dump;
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
	/** In a dump, the return address is that of no code: the stack ends, or is overwritten. */
	TS_UNWIND_NO_CALLER,
	TS_UNWIND_END_COUNT
};

struct ts_unwound_stack {
	uint32_t frame_count;
	uint32_t end;	  /* An enum ts_unwind_end. */
	uint32_t module;  /* That it ended for, or UINT32_MAX. */
	uint32_t omitted; /* Frames before the TS_OUTERMOST_FRAMES. */
};

enum ts_frame_trait {
	TS_FRAME_RETURN_ADDRESS = 1 << 0,
	TS_FRAME_OF_SIGNAL = 1 << 1,  /* A handler returns to it. */
	TS_FRAME_BY_POINTER = 1 << 2, /* The frame pointer led to it, perhaps past its callees. */
};

/** Innermost first. */
struct ts_unwound_frame {
	uint64_t location; /* In a dump, the address at run time. */
	uint32_t module;   /* In a dump, it may be UINT32_MAX. */
	uint32_t traits;
};

#endif
