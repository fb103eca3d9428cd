/** @file
 * The parameters and local variables of a function. Only an index that was made with them has any.
 */
#ifndef TS_INDEX_LOCALS_H
#define TS_INDEX_LOCALS_H

#include "daemon/index/index.h"

/** Every text is borrowed from the index, and is empty if unknown. */
struct ts_local {
	struct ts_text function; /* Without scope and parameters. It may be an inlined one. */
	struct ts_text name, file;
	uint32_t line;
	bool has_offset, has_size, has_tag_offset;
	int64_t offset; /* From the frame base. */
	uint64_t size;
	uint64_t tag_offset; /* How HWASan's tag for it follows from that of the frame. */
};

TS_DEFINE_VECTOR(ts_local_vector, struct ts_local)

/** Replace @p locals with those of the innermost function at @p address, and of all that is inlined
 * in it. */
ts_must_check struct ts_error *ts_index_locals(const struct ts_index *index, uint64_t address,
					       struct ts_local_vector *locals);

#endif
