/** @file
 * The ids that tie a binary to the files that hold its debug information. The client reads them
 * itself, so that it never has to take a server's word for what a file is. A file that is damaged,
 * or too large to read, has no ids. */
#ifndef TS_COMPANION_IDS_H
#define TS_COMPANION_IDS_H

#include <limits.h>

#include "common/elf_identity.h"
#include "common/vector.h"

struct ts_debuglink {
	char name[PATH_MAX];
	uint32_t crc32;
};

bool ts_find_debuglink(const struct ts_elf_identity *elf, struct ts_debuglink *ret);
/** The id of a file that dwz made to be shared. False for any other kind of file. */
bool ts_read_dwz_id(const struct ts_elf_identity *elf, struct ts_id *ret);
/** Append the ids of the units in a `.dwo` or `.dwp` file. */
ts_must_check struct ts_error *ts_read_dwo_ids(const struct ts_elf_identity *elf,
					       struct ts_u64_vector *ids);

/** The path of the source that clang compiled to the `.dwo` file at @p path, where it was built.
 * It is kept in @p out, which is empty. NULL for another compiler, or if the file does not tell. */
const char *ts_read_llvm_dwo_source(const struct ts_elf_identity *elf, const char *path,
				    struct ts_buffer *out);

#endif
