#include "daemon/trace/mappings.h"

#include <limits.h>

enum {
	MAX_MAPPINGS = TS_MAX_TRACE_MODULES
};

void ts_mappings_deinit(struct ts_mappings *mappings)
{
	ts_mapping_vector_deinit(&mappings->live);
	ts_string_set_deinit(&mappings->paths);
}

static size_t first_ending_after(const struct ts_mapping_vector *live, uint64_t address)
{
	return ts_partition_point(i, live->size, live->data[i].end <= address);
}

struct ts_error *ts_mappings_add(struct ts_mappings *mappings, const struct ts_maps_line *line)
{
	if (line->end <= line->start)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "the mapping does not end after its start; copy the line "
				       "from /proc/PID/maps as it is");
	if (line->path.size > PATH_MAX)
		return ts_error_format(TS_ERROR_TOO_LARGE, "the path is longer than %d bytes",
				       PATH_MAX);
	struct ts_mapping_vector *live = &mappings->live;
	bool is_first = !live->size;
	uint32_t path = ts_string_set_add(&mappings->paths,
					  line->path.size ? line->path : TS_TEXT("[anonymous]"));
	if (path == TS_NOT_FOUND || !ts_mapping_vector_reserve(live, 1))
		return &ts_enomem;

	size_t first = first_ending_after(live, line->start), next = first;
	while (next < live->size && live->data[next].start < line->end)
		next++;
	memmove(&live->data[first + 1], &live->data[next],
		(live->size - next) * sizeof(*live->data));
	live->size = live->size + 1 - (next - first);
	live->data[first] = (struct ts_mapping){ line->start, line->end, line->offset, path };
	if (is_first)
		mappings->first = live->data[0];
	if (live->size > MAX_MAPPINGS || path >= MAX_MAPPINGS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the trace has more than %d executable mappings; keep those "
				       "that have calls",
				       MAX_MAPPINGS);
	return NULL;
}

const struct ts_mapping *ts_mappings_find(const struct ts_mappings *mappings, uint64_t address)
{
	const struct ts_mapping_vector *live = &mappings->live;
	size_t i = first_ending_after(live, address);
	return i < live->size && live->data[i].start <= address ? &live->data[i] : NULL;
}

struct ts_error *ts_trace_add_unknown(struct ts_trace *trace, struct ts_text label,
				      struct ts_sample_frame *ret)
{
	return ts_trace_add_place(trace, label.size ? label : TS_TEXT("[unknown]"),
				  &(struct ts_frame){ 0 }, 1, ret);
}

struct ts_error *ts_trace_add_address(struct ts_trace *trace, struct ts_text path,
				      struct ts_text build_id, struct ts_placement mapping,
				      uint64_t address, struct ts_sample_frame *ret)
{
	bool is_link_time =
		!mapping.start && !mapping.offset && (!mapping.end || mapping.end == UINT64_MAX);
	bool has_binary = build_id.size || (path.size && *path.data != '[');
	if (!has_binary || !(is_link_time || (address >= mapping.start && address < mapping.end)))
		return ts_trace_add_unknown(trace, path, ret);
	size_t known = trace->modules.size;
	*ret = (struct ts_sample_frame){ .location = address - mapping.start + mapping.offset };
	struct ts_error *err =
		ts_trace_add_build(trace, path.size ? path : build_id, build_id, &ret->module);
	if (err)
		return err;
	struct ts_trace_module *module = &trace->modules.data[ret->module];
	struct ts_placement *first = &module->placement;
	enum ts_location_kind kind = is_link_time ? TS_LOCATION_ADDRESS : TS_LOCATION_FILE_OFFSET;
	if (ret->module == known) {
		module->locations = kind;
		*first = is_link_time ? (struct ts_placement){ 0 } : mapping;
	} else if (first->offset != mapping.offset ||
		   first->end - first->start != mapping.end - mapping.start) {
		*first = (struct ts_placement){ 0 };
	}
	return module->locations == kind ? NULL : ts_trace_add_unknown(trace, path, ret);
}
