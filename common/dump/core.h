/** @file
 * ELF cores of x86-64 and AArch64, as Linux, gdb and qemu-user write them. */
#ifndef TS_DUMP_CORE_H
#define TS_DUMP_CORE_H

#include "common/dump/core_modules.h"

/** How large the headers of the core that begins with @p head are. The answer grows while
 * @p head is shorter than it. */
ts_must_check struct ts_error *ts_core_headers_size(struct ts_text head, uint64_t *ret);

/** Fill in all but the stacks. */
ts_must_check struct ts_error *ts_read_core(struct ts_dumped_process *process);

/* Its steps. The caller deinitializes the table of `files`. */
ts_must_check struct ts_error *ts_read_core_headers(struct ts_dumped_process *process);
ts_must_check struct ts_error *ts_read_core_notes(struct ts_dumped_process *process,
						  struct ts_core_files *files);

#endif
