/** @file
 * The `index` command: the steps from files to an index, and which of them run at once. */
#ifndef TS_INDEXER_BUILD_H
#define TS_INDEXER_BUILD_H

#include "daemon/indexer/inputs.h"

/** Write the records of daemon/index/protocol.h to @p fd. */
ts_must_check struct ts_error *ts_build_index(const struct ts_inputs *inputs, int fd);

#endif
