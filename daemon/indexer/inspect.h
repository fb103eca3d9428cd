/** @file
 * The `inspect` command: what a file is, and which other files belong with it. */
#ifndef TS_INDEXER_INSPECT_H
#define TS_INDEXER_INSPECT_H

#include "common/json_writer.h"
#include "daemon/indexer/dwarf/entries.h"
#include "daemon/indexer/dwarf/names.h"
#include "daemon/indexer/elf/file.h"

/** Write the JSON object of daemon/index/protocol.h to @p fd. */
ts_must_check struct ts_error *ts_inspect(const struct ts_elf *elf, bool lists_units, int fd);
/** Write the element of `needs_dwo` for @p unit, if it is a skeleton. */
ts_must_check struct ts_error *ts_inspect_skeleton(struct ts_json *json,
						   struct ts_dwarf_reader *names,
						   struct ts_dwarf_walk *walk,
						   const struct ts_dwarf_unit *unit);

#endif
