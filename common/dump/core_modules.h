/** @file
 * Finds the modules and the code of a core. No note has their build-ids, but the first page of each
 * is dumped, and its headers lead there. */
#ifndef TS_DUMP_CORE_MODULES_H
#define TS_DUMP_CORE_MODULES_H

#include "common/dump/process.h"

/** What the notes say of the process's files. Addresses are 0 if they are not known. */
struct ts_core_files {
	struct ts_buffer table; /* The note NT_FILE. */
	uint64_t vdso, entry, program_headers, interpreter, program_path;
};

ts_must_check struct ts_error *ts_find_core_modules(struct ts_dumped_process *process,
						    const struct ts_core_files *files);

#endif
