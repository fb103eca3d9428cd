/** @file
 * A recording: the memory that every recorded process shares with `tracesymc record`. It is a
 * header and then blocks, in the machine's byte order, and starts out as zeros. A call counts once
 * its address is there, which is written last, so a process may die at any instruction. */
#ifndef TS_RECORDER_FORMAT_H
#define TS_RECORDER_FORMAT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/timed_trace.h"

#define TS_RECORDING_MAGIC "tracesym calls 1"
/** The path of the recording that a process is to join. */
#define TS_RECORDING_VARIABLE "TRACESYM_RECORDING"
/** By this section the tracer knows a file that holds the recorder, even a stripped one. */
#define TS_RECORDER_SECTION ".tracesym_recorder"

#define TS_MIN_RECORDING_SIZE (UINT64_C(64) << 10)
#define TS_DEFAULT_RECORDING_SIZE (UINT64_C(1) << 30)
#define TS_MAX_RECORDING_SIZE (UINT64_C(32) << 30)

enum {
	/* A line's indentation grows with its depth, so endless recursion must be cut off. */
	TS_DEFAULT_RECORDING_DEPTH = 10000,
	TS_MAX_RECORDING_DEPTH = 1000000,
	TS_BLOCK_ALIGNMENT = 16,
	TS_MAX_CODE_SEGMENTS = 8,
	TS_MAX_RECORDED_ID_BYTES = 256,
	TS_CACHE_LINE = 64,
	TS_MAX_COROUTINES = 100000,
	/* A coroutine's number is added to this, which no thread has for an id. */
	TS_COROUTINE_TIDS = 1000000000,
};

enum ts_recording_kind {
	TS_RECORDING_CALLTREE = 1,
	TS_RECORDING_CYGPROFILE,
	TS_RECORDING_TIMED,
	TS_RECORDING_XRAY,
};

/** Why calls were left out. */
enum ts_recording_loss {
	TS_LOSS_FULL = 1 << 0,
	TS_LOSS_NO_SPACE = 1 << 1,
	TS_LOSS_NO_MEMORY = 1 << 2,
	TS_LOSS_TOO_DEEP = 1 << 3,
	TS_LOSS_NO_MODULE = 1 << 4,
	TS_LOSS_NAMESPACE = 1 << 5,
	TS_LOSS_DEEP_BINDING = 1 << 6,
	TS_LOSS_COROUTINES = 1 << 7,
	TS_LOSS_SLEDS = 1 << 8,
	TS_LOSS_SLEDS_TAKEN = 1 << 9,
	TS_LOSS_LONG_EVENT = 1 << 10,
	/* Of code without hooks. The tracer has said which. */
	TS_LOSS_NO_TRACING = 1 << 16,
	TS_LOSS_NO_SYMBOLS = 1 << 17,
};

struct ts_recording_header {
	char magic[sizeof(TS_RECORDING_MAGIC) - 1];
	uint64_t size;
	uint32_t kind, max_depth;
	_Atomic uint32_t stopped, joined, losses;
	/* Unless they are 0, calls are timed by the processor's cycle counter, which is quicker to
	 * read than the clock. It had this value at this time. */
	uint64_t first_cycles, first_nanoseconds;
	/* Where the next block goes. Apart from the above, which every call reads. */
	_Alignas(TS_CACHE_LINE) _Atomic uint64_t used;
};

enum ts_block_type {
	TS_BLOCK_MODULE = 1,
	TS_BLOCK_CALLS,
	TS_BLOCK_FIRST_CALL,
	TS_BLOCK_SET_ID,
};

/** Each block begins with this word, which is set when the block is claimed. */
typedef _Atomic uint64_t ts_block_head;
#define TS_BLOCK_HEAD(type, size) ((uint64_t)(type) << 32 | (size))
#define TS_BLOCK_TYPE(head) ((uint32_t)((head) >> 32))
#define TS_BLOCK_SIZE(head) ((uint32_t)(head))

/** Whole pages of code, at link-time addresses. */
struct ts_code_segment {
	uint64_t start, end, file_offset;
};

/** One ELF file as one process has loaded it. It is complete before any call refers to it. */
struct ts_module_block {
	ts_block_head head;
	uint64_t load_bias, inode;
	uint32_t device_major, device_minor;
	uint32_t is_program, segment_count, build_id_size;
	uint32_t has_breakpoints; /* Its calls come from the tracer, and not from hooks. */
	struct ts_code_segment segments[TS_MAX_CODE_SEGMENTS];
	unsigned char build_id[TS_MAX_RECORDED_ID_BYTES];
	char path[];
};

/** Without a module, it says that the open call of that depth ended here. Later calls still count
 * that one in their depth. */
struct ts_recorded_call {
	_Atomic uint64_t address; /* At link time. */
	uint32_t module;	  /* Its block's offset over TS_BLOCK_ALIGNMENT. */
	uint32_t depth;		  /* From 0. */
};

/** What a slot holds beside the records of enum ts_timed_tag. */
enum {
	TS_SLOT_START = 14, /* No call of this thread is open: an exec, or its id is used again. */
	TS_SLOT_DATA,	    /* An argument, or 8 bytes of a payload with the first lowest. */
};

/** In a recording of timed calls, this takes the place of a call. */
struct ts_timed_slot {
	_Atomic uint64_t stamp; /* The time << TS_TIMED_TAG_BITS | tag. It is written last. */
	/** Of a call: its module << 32 | its offset from the module's first code. Of an event: its
	 * type << 32 | its size. */
	uint64_t value;
};
_Static_assert(sizeof(struct ts_timed_slot) == sizeof(struct ts_recorded_call),
	       "they share blocks");

/** A run of one thread's calls, which may have gaps. */
struct ts_calls_block {
	ts_block_head head;
	uint32_t pid, tid;
	uint32_t capacity;
	_Atomic uint32_t taken; /* May pass the capacity. */
	struct ts_recorded_call calls[];
};

struct ts_first_call_block {
	ts_block_head head;
	uint32_t pid, tid;
	uint64_t microseconds; /* Since the epoch. */
	struct ts_recorded_call call;
};

/** A program that was run with other rights, and so is not recorded. */
struct ts_set_id_block {
	ts_block_head head;
	char path[];
};

struct ts_recording_options {
	enum ts_recording_kind kind;
	uint64_t size;
	uint32_t max_depth;
};

static inline bool ts_parse_recording_kind(const char *name, enum ts_recording_kind *ret)
{
	static const char *const names[] = { [TS_RECORDING_CALLTREE] = "calltree",
					     [TS_RECORDING_CYGPROFILE] = "cygprofile",
					     [TS_RECORDING_TIMED] = "timed",
					     [TS_RECORDING_XRAY] = "xray" };
	for (*ret = TS_RECORDING_XRAY; *ret; --*ret)
		if (strcmp(name, names[*ret]) == 0)
			return true;
	return false;
}

/** 0 on a processor whose counter is not used. */
static inline uint64_t ts_read_cycles(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

/** Whether it needs to know who called whom. */
static inline bool ts_follows_stacks(uint32_t kind)
{
	return kind != TS_RECORDING_CYGPROFILE;
}

static inline bool ts_is_recording_size(uint64_t size)
{
	return size >= TS_MIN_RECORDING_SIZE && size <= TS_MAX_RECORDING_SIZE;
}

static inline struct ts_recording_header ts_new_recording(struct ts_recording_options options)
{
	return (struct ts_recording_header){ .magic = TS_RECORDING_MAGIC,
					     .size = options.size,
					     .kind = options.kind,
					     .max_depth = options.max_depth,
					     .used = sizeof(struct ts_recording_header) };
}

static inline bool ts_is_recording(const struct ts_recording_header *header)
{
	return memcmp(header->magic, TS_RECORDING_MAGIC, sizeof(header->magic)) == 0 &&
	       header->kind >= TS_RECORDING_CALLTREE && header->kind <= TS_RECORDING_XRAY &&
	       ts_is_recording_size(header->size) && header->max_depth &&
	       header->max_depth <= TS_MAX_RECORDING_DEPTH;
}

#endif
