/** @file
 * An instrumentation map in YAML, as `llvm-xray extract` writes it. */
#ifndef TS_XRAY_MAP_H
#define TS_XRAY_MAP_H

#include "common/hash.h"

/** The name of a log's first module. The log does not say what the program was called. */
#define TS_XRAY_MODULE "program"

struct ts_xray_map_entry {
	int32_t id;
	uint64_t function; /* Its link-time address. */
	unsigned
		sled_kinds; /* 1 << kind, for each of its sleds, numbered as in `xray_instr_map`. */
	uint32_t name;	    /* In `names`; TS_NOT_FOUND if the map has none. */
};
TS_DEFINE_VECTOR(ts_xray_map_entry_vector, struct ts_xray_map_entry)

/** A zeroed one is empty. */
struct ts_xray_map {
	struct ts_xray_map_entry_vector entries;
	struct ts_pair_set numbers;
	struct ts_string_set names; /* Free of control characters. */
};

void ts_xray_map_deinit(struct ts_xray_map *map);
ts_must_check struct ts_error *ts_xray_map_read(struct ts_xray_map *map, int fd);
/** NULL if the map lacks that id. */
const struct ts_xray_map_entry *ts_xray_map_find(const struct ts_xray_map *map, int32_t id);

#endif
