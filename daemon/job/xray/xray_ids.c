#include "daemon/job/xray/xray_ids.h"

#include "daemon/index/declarations.h"

/* That the section xray_instr_map knows. */
enum {
	SLED_KIND_COUNT = 6
};

static struct ts_error *find_in_index(const struct ts_index *index, struct ts_xray_map_entry *entry)
{
	size_t count = ts_index_info(index)->sled_count;
	struct ts_sled sled;
	struct ts_error *err = NULL;
	size_t low = ts_partition_point(i, count,
					!err && !(err = ts_index_sled(index, i, &sled)) &&
						(int64_t)sled.id < entry->id);
	for (; low < count && !err; low++) {
		if ((err = ts_index_sled(index, low, &sled)) || (int64_t)sled.id != entry->id)
			return err;
		entry->function = sled.function;
		entry->sled_kinds |= 1U
				     << (sled.kind < SLED_KIND_COUNT ? sled.kind : SLED_KIND_COUNT);
	}
	return err;
}

struct ts_error *ts_xray_find_entry(const struct ts_module *module, int32_t id,
				    struct ts_xray_map_entry *ret)
{
	const struct ts_xray_map *map = module->addressing.map;
	const struct ts_xray_map_entry *found = map ? ts_xray_map_find(map, id) : NULL;
	*ret = found ? *found : (struct ts_xray_map_entry){ .id = id, .name = TS_NOT_FOUND };
	return !map && module->binary.index ? find_in_index(module->binary.index, ret) : NULL;
}

struct ts_error *ts_xray_place(const struct ts_index *index, uint64_t address,
			       struct ts_frame *frame)
{
	ts_cleanup(ts_declaration_vector_deinit) struct ts_declaration_vector declarations = { 0 };
	struct ts_error *err =
		frame->line ? NULL : ts_index_declarations(index, address, &declarations);
	if (err || !declarations.size)
		return err;
	const struct ts_declaration *declaration = ts_vector_last(&declarations);
	if (declaration->line && declaration->file.size)
		*frame = (struct ts_frame){ .function = frame->function,
					    .file = declaration->file,
					    .line = declaration->line };
	return NULL;
}
