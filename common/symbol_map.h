/** @file
 * Symbol maps: text that names code for which there is no ELF file. They stand in for binaries.
 * A JIT's has lines of `START SIZE NAME`, and the kernel's kallsyms of `ADDRESS TYPE NAME`. */
#ifndef TS_SYMBOL_MAP_H
#define TS_SYMBOL_MAP_H

#include "common/text.h"

/** perf's names for the modules that they serve. The process's id and `.map` follow the second. */
#define TS_KERNEL_MODULE "[kernel.kallsyms]"
#define TS_JIT_MAP_PREFIX "/tmp/perf-"

struct ts_symbol_map_line {
	uint64_t address;
	struct ts_text size_or_type, name;
};

/** False unless @p text is a line of either kind. */
bool ts_symbol_map_line_parse(struct ts_text text, struct ts_symbol_map_line *ret);
/** Whether the file begins as a map does. */
bool ts_is_symbol_map(int fd);

#endif
