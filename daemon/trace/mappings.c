#include "daemon/trace/mappings.h"

#include <limits.h>

#include "daemon/trace/trace.h"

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
				       "the log has more than %d executable mappings; keep those "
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
