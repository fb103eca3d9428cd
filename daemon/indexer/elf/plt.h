/** @file
 * Finds the stubs of the procedure linkage table. A stub is named after the GOT slot that its
 * instructions jump through, never by its position, so one of an unknown shape gets no name. */
#ifndef TS_INDEXER_ELF_PLT_H
#define TS_INDEXER_ELF_PLT_H

#include "daemon/indexer/elf/file.h"

struct ts_plt_stub {
	uint64_t address, size;
	struct ts_text target; /* Lent by the file. */
};

TS_DEFINE_VECTOR(ts_plt_stub_vector, struct ts_plt_stub)

/** Append the stubs of @p elf. It uses the file's `handle`. */
ts_must_check struct ts_error *ts_plt_find_stubs(const struct ts_elf *elf,
						 struct ts_plt_stub_vector *stubs);

#endif
