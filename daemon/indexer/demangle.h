/** @file
 * C++ names as LLVM spells them, and those of Rust and D. No demangler bounds its stack, output or
 * time, so this file does. Call it on a thread with TS_THREAD_STACK_SIZE, in a program that is
 * linked with
 * `--wrap` for realloc, xmalloc and free. */
#ifndef TS_INDEXER_DEMANGLE_H
#define TS_INDEXER_DEMANGLE_H

#include "common/buffer.h"

enum {
	TS_THREAD_STACK_SIZE = 8 << 20,
	TS_MAX_MANGLED_SIZE = 256 << 10,
	TS_MAX_DEMANGLED_SIZE = 1 << 20,
};

static inline bool ts_is_mangled(struct ts_text name)
{
	if (name.size < 3 || name.data[0] != '_')
		return false;
	if (name.data[1] == 'D')
		return (name.data[2] > '0' && name.data[2] <= '9') ||
		       ts_text_equal(name, TS_TEXT("_Dmain"));
	return name.data[1] == 'Z' || name.data[1] == 'R';
}

/** Replace @p out with the readable form of @p name; a tail such as `@plt` or `@@VERSION` is kept.
 * False if the name is not mangled, or is past a limit. */
bool ts_demangle(struct ts_text name, struct ts_buffer *out);

#endif
