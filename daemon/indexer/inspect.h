/** @file
 * The `inspect` command: what a file is, and which other files belong with it. */
#ifndef TS_INDEXER_INSPECT_H
#define TS_INDEXER_INSPECT_H

#include "daemon/indexer/elf/file.h"

/** Write the JSON object of daemon/index/protocol.h to @p fd. */
ts_must_check struct ts_error *ts_inspect(const struct ts_elf *elf, int fd);

#endif
