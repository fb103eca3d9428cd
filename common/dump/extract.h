/** @file
 * The extract of a dump: all that unwinding needs of a core or a minidump, and all that the client
 * sends or the daemon stores. Of the process's memory, it has the vdso, and those words of the
 * stacks that are addresses of code or of a stack. Stored traces are in this format, so a change
 * takes a new version, and the old one must still be decoded. */
#ifndef TS_DUMP_EXTRACT_H
#define TS_DUMP_EXTRACT_H

#include "common/hash.h"

enum {
	TS_DUMP_REGISTERS = 32,
	TS_MAX_DUMP_THREADS = 100000,
	TS_MAX_DUMP_SEGMENTS = 1000000,
	TS_MAX_DUMP_CODE = 1 << 16,
	TS_MAX_DUMP_WORDS = 1 << 21,
	TS_MAX_DUMP_RANGES = 1 << 19,
	TS_MAX_VDSO_SIZE = 64 << 10,
	TS_MAX_EXTRACT_SIZE = 128 << 20,
};

#define TS_VDSO_MODULE "[vdso]"
#define TS_ANONYMOUS_CODE UINT32_MAX

enum ts_dump_kind {
	TS_NO_DUMP,
	TS_DUMP_CORE,
	TS_DUMP_MINIDUMP,
};

/* Texts are numbers in the extract's `texts`, of which 0 is empty. */

struct ts_dump_thread {
	uint32_t tid, name;
	uint64_t pc;
	uint64_t registers[TS_DUMP_REGISTERS]; /* As DWARF numbers them. */
	uint64_t thread_pointer;	       /* Or 0. It is not encoded. */
};
TS_DEFINE_VECTOR(ts_dump_thread_vector, struct ts_dump_thread)

struct ts_dump_module {
	uint32_t name, build_id;
	uint64_t base;	    /* Where its first page was mapped. */
	uint64_t code_size; /* Of its executable segments, if its headers were dumped. Or 0. */
	bool is_used;	    /* Only these are encoded. */
};
TS_DEFINE_VECTOR(ts_dump_module_vector, struct ts_dump_module)

struct ts_dump_code {
	uint64_t start, end;
	uint32_t module; /* Or TS_ANONYMOUS_CODE, such as a JIT's. */
	bool is_used;	 /* Only these are encoded. */
};
TS_DEFINE_VECTOR(ts_dump_code_vector, struct ts_dump_code)

struct ts_dump_range {
	uint64_t start, end;
};
TS_DEFINE_VECTOR(ts_dump_range_vector, struct ts_dump_range)

struct ts_dump_word {
	uint64_t address, value;
};
TS_DEFINE_VECTOR(ts_dump_word_vector, struct ts_dump_word)

struct ts_dump_signal {
	uint32_t number; /* 0 if there was none. */
	int32_t code;	 /* With `has_code`. */
	uint64_t address;
	bool has_code, has_address;
};

/** A zeroed one is empty. */
struct ts_extract {
	enum ts_dump_kind kind;
	uint32_t machine; /* EM_X86_64 or EM_AARCH64. */
	uint32_t pid, name;
	bool is_cut; /* The dump ends too early. */
	struct ts_dump_signal signal;
	struct ts_string_set texts;
	struct ts_dump_thread_vector threads; /* The one that got the signal is first. */
	struct ts_dump_module_vector modules;
	struct ts_buffer vdso;

	/* These are in order of address, and without overlaps. */
	struct ts_dump_code_vector code;
	struct ts_dump_range_vector stacks; /* What was searched for `words`. */
	struct ts_dump_word_vector words;
	struct ts_u64_vector signal_frames; /* The stack pointer of each return from a handler. */
};

void ts_extract_deinit(struct ts_extract *extract);

/** The number of @p text, which ends at a zero byte or the longest path. */
ts_must_check struct ts_error *ts_extract_add_text(struct ts_extract *extract, struct ts_text text,
						   uint32_t *ret);
/** The code at @p address, or NULL. */
struct ts_dump_code *ts_extract_find_code(const struct ts_extract *extract, uint64_t address);

/** What the extract that begins with @p head was made from, if it is one. */
enum ts_dump_kind ts_extract_kind(struct ts_text head);
ts_must_check struct ts_error *ts_extract_encode(const struct ts_extract *extract,
						 struct ts_buffer *out);
/** Fill a zeroed extract from foreign bytes. Deinitialize it whatever the outcome. */
ts_must_check struct ts_error *ts_extract_decode(struct ts_text bytes, struct ts_extract *ret);

#endif
