/** @file
 * Finds the functions that an XRay log's ids stand for. */
#ifndef TS_XRAY_IDS_H
#define TS_XRAY_IDS_H

#include "daemon/job/module.h"

/** Leaves `sled_kinds` at 0 if the map lacks the id, or there is no map. */
ts_must_check struct ts_error *ts_xray_find_entry(const struct ts_module *module, int32_t id,
						  struct ts_xray_map_entry *ret);

/** clang gives the sled at a function's start no line. If @p frame, the outermost at @p address,
 * has none, place it where the function is declared. */
ts_must_check struct ts_error *ts_xray_place(const struct ts_index *index, uint64_t address,
					     struct ts_frame *frame);

#endif
