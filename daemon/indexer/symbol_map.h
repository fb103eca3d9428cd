/** @file
 * A symbol map (common/symbol_map.h) as an ELF file of no machine, with only a symbol table. */
#ifndef TS_INDEXER_SYMBOL_MAP_H
#define TS_INDEXER_SYMBOL_MAP_H

#include "daemon/indexer/elf/file.h"

ts_must_check struct ts_error *ts_symbol_map_open(int fd, struct ts_elf **ret);

#endif
