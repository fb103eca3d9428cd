/** @file
 * The tables of the index that come straight from the ELF files. */
#ifndef TS_INDEXER_LAYOUT_H
#define TS_INDEXER_LAYOUT_H

#include "daemon/indexer/builder.h"
#include "daemon/indexer/symbols.h"

#define TS_XRAY_MAP_SECTION "xray_instr_map"

/** Write the symbols, whose names must be written, and the sections, segments and XRay map, and
 * enter them in @p footer. It uses the `handle` of @p program. */
ts_must_check struct ts_error *ts_layout_write(struct ts_thread_writer *writer,
					       const struct ts_elf *program,
					       const struct ts_symbols *symbols,
					       struct ts_damage *damage,
					       struct ts_format_footer *footer);

#endif
