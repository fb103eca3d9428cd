#include "daemon/trace/process_map.h"

enum {
	MAX_ROOTS = 10000
};

void ts_process_map_deinit(struct ts_process_map *map)
{
	ts_mappings_deinit(&map->mappings);
	ts_pair_set_deinit(&map->roots);
	free(map->starts);
	ts_sample_frame_vector_deinit(&map->frames);
}

struct ts_error *ts_process_map_add_line(struct ts_process_map *map, struct ts_text line,
					 uint64_t position)
{
	struct ts_maps_line mapping;
	line = ts_text_trim(line);
	if (!line.size || *line.data == '#')
		return NULL;
	if (!ts_maps_line_parse(line, &mapping) || mapping.end <= mapping.start) {
		ts_tally_add(&map->skipped, position);
		return NULL;
	}
	map->has_stack |= ts_text_equal(mapping.path, TS_TEXT("[stack]"));
	return mapping.executable ? ts_mappings_add(&map->mappings, &mapping) : NULL;
}

static bool is_in_allocator(const struct ts_process_map *map, const struct ts_mapping *mapping)
{
	if (!mapping)
		return false;
	struct ts_text name =
		ts_text_base_name(ts_string_set_get(&map->mappings.paths, mapping->path));
	return ts_text_starts_with(name, TS_TEXT("libjemalloc")) ||
	       ts_text_starts_with(name, TS_TEXT("libtcmalloc"));
}

/* What a frame at the start of @p mapping is. A NULL one stands for all that is in none. */
static struct ts_error *find_start(struct ts_process_map *map, const struct ts_mapping *mapping,
				   struct ts_sample_frame *ret)
{
	const struct ts_mapping_vector *live = &map->mappings.live;
	if (!map->starts && !(map->starts = calloc(live->size + 1, sizeof(*map->starts))))
		return &ts_enomem;
	struct ts_mapping_start *start = &map->starts[mapping ? mapping - live->data + 1 : 0];
	struct ts_error *err = NULL;
	if (!start->is_known)
		err = mapping ? ts_trace_add_address(
					map->trace,
					ts_string_set_get(&map->mappings.paths, mapping->path),
					TS_TEXT(""),
					(struct ts_placement){ mapping->start, mapping->end,
							       mapping->offset },
					mapping->start, &start->frame)
			      : ts_trace_add_unknown(map->trace, TS_TEXT(""), &start->frame);
	start->is_known = true;
	*ret = start->frame;
	return err;
}

struct ts_error *ts_process_map_put(struct ts_process_map *map, struct ts_event_sink *sink,
				    const struct ts_u64_vector *addresses, const uint64_t *weights)
{
	struct ts_sample_frame_vector *frames = &map->frames;
	frames->size = 0;
	if (!ts_sample_frame_vector_reserve(frames, addresses->size))
		return &ts_enomem;
	for (size_t i = 0; i < addresses->size; i++) {
		uint64_t address = addresses->data[i];
		bool is_return_address = i || map->is_of_allocations;
		const struct ts_mapping *mapping =
			ts_mappings_find(&map->mappings, address - is_return_address);
		/* Every stack would end in the same few functions, and hide who called them. */
		if (map->is_of_allocations && !frames->size && i + 1 < addresses->size &&
		    is_in_allocator(map, mapping))
			continue;
		struct ts_sample_frame *frame = &frames->data[frames->size++];
		struct ts_error *err = find_start(map, mapping, frame);
		if (err)
			return err;
		map->unmapped += !mapping;
		if (!mapping || frame->module == TS_NO_MODULE)
			continue;
		frame->location += address - mapping->start;
		frame->is_return_address = is_return_address;
	}
	struct ts_sample sample = { frames->data, frames->size, .weights = weights };
	uint64_t root = addresses->size ? *ts_vector_last(addresses) : 0;
	bool is_deepest =
		addresses->size == map->max_depth || addresses->size == map->max_depth + 1;
	if (!sink)
		return is_deepest || map->roots.size == MAX_ROOTS ||
				       ts_pair_set_add(&map->roots, 0, root) != TS_NOT_FOUND
			       ? NULL
			       : &ts_enomem;
	sample.is_cut = is_deepest && ts_pair_set_find(&map->roots, 0, root) == TS_NOT_FOUND;
	return ts_put_sample(map->trace, sink, &sample);
}

void ts_process_map_warn(const struct ts_process_map *map, const char *unit, uint64_t end)
{
	struct ts_warnings *warnings = &map->trace->warnings;
	ts_tally_warn(map->skipped, unit, "skipped, since it is not a line of a memory map",
		      warnings);
	if (map->unmapped && !map->has_stack)
		ts_warn(warnings,
			"%s %" PRIu64 ": the profile ends %s its memory map, so %" PRIu64
			" frames have no module; the file is cut, or its program was killed",
			unit, end, map->mappings.live.size ? "inside" : "before", map->unmapped);
}
