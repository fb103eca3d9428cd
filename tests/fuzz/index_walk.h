/** @file
 * Asks an index everything, for the targets of its reader and of its writer. */
#ifndef TS_FUZZ_INDEX_WALK_H
#define TS_FUZZ_INDEX_WALK_H

#include "common/text.h"

/** Any image may only be refused as damaged. One that @p is_sound, because the indexer wrote it,
 * may not be refused at all, and must keep the promises of daemon/index/frame.h. */
void ts_fuzz_walk_index(struct ts_text image, bool is_sound);

#endif
