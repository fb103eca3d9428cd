/** @file
 * Finds the functions that an XRay log's ids stand for. */
#ifndef TS_XRAY_IDS_H
#define TS_XRAY_IDS_H

#include "daemon/job/trace_job.h"
#include "daemon/trace/xray/log.h"
#include "daemon/trace/xray/map.h"

/** Where a log's names come from. */
struct ts_xray_names {
	const struct ts_binary *binary; /* Its index may be NULL. */
	const struct ts_xray_map *map;	/* If not NULL, it stands in for the binary's own. */
};

/** Leaves `sled_kinds` at 0 if the map lacks the id, or there is no map. */
ts_must_check struct ts_error *ts_xray_find_entry(struct ts_xray_names names, int32_t id,
						  struct ts_xray_map_entry *ret);

/** clang gives the sled at a function's start no line. If @p frame, the outermost at @p address,
 * has none, place it where the function is declared. */
ts_must_check struct ts_error *ts_xray_place(const struct ts_index *index, uint64_t address,
					     struct ts_frame *frame);

/** Set the site's address, or its reason, from the id that is its location. */
ts_must_check struct ts_error *ts_translate_xray_id(const struct ts_index *index,
						    struct ts_site *site);

#endif
