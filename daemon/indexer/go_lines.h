/** @file
 * The lines and inlined calls of Go code that DWARF does not describe, from the runtime's table. */
#ifndef TS_INDEXER_GO_LINES_H
#define TS_INDEXER_GO_LINES_H

#include "daemon/indexer/ranges.h"

/** Append a fragment for each Go function of @p program, unless some of @p fragments already lie in
 * that code. Damage is noted, and is no error. */
ts_must_check struct ts_error *ts_go_add_fragments(struct ts_thread_writer *writer,
						   const struct ts_elf *program,
						   struct ts_damage *damage,
						   struct ts_fragment_vector *fragments);

#endif
