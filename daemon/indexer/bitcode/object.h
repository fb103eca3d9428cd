/** @file
 * Presents LLVM bitcode as an ELF object that holds nothing but absolute symbols, so that the rest
 * of the indexer need not know the format. */
#ifndef TS_INDEXER_BITCODE_OBJECT_H
#define TS_INDEXER_BITCODE_OBJECT_H

#include "daemon/indexer/elf/file.h"

/** As ts_elf_open(), for a file of which ts_is_bitcode() holds. */
ts_must_check struct ts_error *ts_bitcode_open(int fd, struct ts_elf **ret);

#endif
