#include "daemon/index/locals.h"

#include "daemon/index/steps.h"

static struct ts_format_frame frame_at(struct ts_index_reader *reader, size_t position)
{
	struct ts_format_frame frame;
	ts_index_entry(reader, TS_TABLE_FRAMES, position, &frame, sizeof(frame));
	return frame;
}

static struct ts_format_inlined_locals call_at(struct ts_index_reader *reader,
					       struct ts_format_table calls, size_t position)
{
	struct ts_format_inlined_locals call;
	ts_index_copy(reader, calls.offset + ((uint64_t)position * sizeof(call)), &call,
		      sizeof(call));
	return call;
}

/* The part of the frame's locals that @p address has. */
static struct ts_format_inlined_locals find_scope(struct ts_index_reader *reader,
						  struct ts_format_frame frame, uint64_t address)
{
	size_t at = ts_partition_point(i, frame.calls.count,
				       call_at(reader, frame.calls, i).end <= address);
	if (at < frame.calls.count && call_at(reader, frame.calls, at).start <= address)
		return call_at(reader, frame.calls, at);
	return (struct ts_format_inlined_locals){ .count = frame.locals.count };
}

static struct ts_local local_at(struct ts_index_reader *reader, struct ts_format_table locals,
				uint64_t position)
{
	struct ts_format_local local;
	if (position >= locals.count)
		ts_index_reader_fail(reader);
	ts_index_copy(reader, locals.offset + (position * sizeof(local)), &local, sizeof(local));
	return (struct ts_local){
		.function = ts_index_name(reader, local.function, 0).linkage,
		.name = ts_index_name(reader, local.name, 0).linkage,
		.file = ts_path_of(reader, local.file),
		.line = local.line,
		.has_offset = local.has_offset,
		.has_size = local.has_size,
		.has_tag_offset = local.has_tag_offset,
		.offset = local.offset,
		.size = local.size,
		.tag_offset = local.tag_offset,
	};
}

struct ts_error *ts_index_locals(const struct ts_index *index, uint64_t address,
				 struct ts_local_vector *locals)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base;
	struct ts_format_range range = ts_range_at(&reader, address, &base);
	const size_t count = index->footer.tables[TS_TABLE_FRAMES].count;
	size_t at = ts_partition_point(i, count, frame_at(&reader, i).body < range.body);
	locals->size = 0;
	if (range.omission || at == count || frame_at(&reader, at).body != range.body)
		return reader.err;
	struct ts_format_frame frame = frame_at(&reader, at);
	struct ts_format_inlined_locals scope = find_scope(&reader, frame, address + base);
	for (uint64_t i = 0; i < scope.count && !reader.err; i++)
		if (!ts_local_vector_append(locals,
					    local_at(&reader, frame.locals, scope.first + i)) &&
		    !reader.err)
			return &ts_enomem;
	return reader.err;
}
