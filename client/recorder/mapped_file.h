/** @file
 * The file behind an address, from the list of mappings in /proc, read without stdio or malloc().
 */
#ifndef TS_RECORDER_MAPPED_FILE_H
#define TS_RECORDER_MAPPED_FILE_H

#include <limits.h>

#include "common/maps_line.h"

/** Too large for the stack of a signal handler. */
struct ts_mapped_file {
	struct ts_maps_line mapping; /* Its path is within `lines`. */
	char lines[8 * PATH_MAX];
};

/** False if nothing is mapped at @p address, or there is no /proc. */
bool ts_find_mapping(uintptr_t address, struct ts_mapped_file *file);
/** False also if that is no file. It is quick if a mapping of that file reaches exactly from
 * @p start to @p end. */
bool ts_find_mapped_file(uintptr_t address, uintptr_t start, uintptr_t end,
			 struct ts_mapped_file *file);

#endif
