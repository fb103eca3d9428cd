#include "daemon/indexer/locals.h"

#include "daemon/indexer/dwarf/locals.h"

void ts_locals_writer_deinit(struct ts_locals_writer *writer)
{
	ts_format_frame_vector_deinit(&writer->frames);
	ts_local_scope_vector_deinit(&writer->scopes);
	ts_format_local_vector_deinit(&writer->locals);
	ts_inlined_locals_vector_deinit(&writer->calls);
}

static bool open_scope(struct ts_locals_writer *writer, struct ts_encoder *encoder, uint64_t entry,
		       uint32_t depth, uint32_t *current)
{
	struct ts_text name = ts_dwarf_names_function(encoder->names, entry).short_name;
	struct ts_local_scope scope = { entry, ts_builder_short_name(encoder->writer, name), depth,
					.parent = *current, .first = writer->locals.size };
	*current = writer->scopes.size;
	return ts_local_scope_vector_append(&writer->scopes, scope);
}

/* End the inlined calls from @p depth down. */
static void close_scopes(struct ts_locals_writer *writer, uint32_t depth, uint32_t *current)
{
	struct ts_local_scope *scopes = writer->scopes.data;
	for (; *current && scopes[*current].depth >= depth; *current = scopes[*current].parent)
		scopes[*current].end = writer->locals.size;
}

static struct ts_format_local describe(struct ts_encoder *encoder,
				       const struct ts_dwarf_attributes *function,
				       const struct ts_dwarf_attributes *variable, uint32_t owner)
{
	struct ts_dwarf_function declared =
		ts_dwarf_names_function(encoder->names, variable->offset);
	struct ts_format_local local = {
		.function = owner,
		.name = ts_builder_short_name(encoder->writer, declared.short_name),
		.file = ts_unit_files_declared(&encoder->files, &declared),
		.line = declared.line,
		.has_tag_offset = ts_dwarf_has_constant(variable, TS_AT_TAG_OFFSET),
		.tag_offset = ts_dwarf_number(variable, TS_AT_TAG_OFFSET),
	};
	local.has_offset = ts_dwarf_frame_offset(encoder->names, function, variable, encoder->split,
						 &local.offset);
	local.has_size = ts_dwarf_variable_size(encoder->names, variable, &local.size);
	return local;
}

/* The parameters below any other entry are those of a local type or of a nested function. */
static bool shares_the_frame(uint32_t tag)
{
	return tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine ||
	       tag == DW_TAG_try_block || tag == DW_TAG_catch_block ||
	       tag == DW_TAG_GNU_formal_parameter_pack;
}

static bool read_locals(struct ts_locals_writer *writer, struct ts_encoder *encoder,
			const struct ts_dwarf_attributes *function)
{
	uint32_t current = 0, deepest = UINT32_MAX;
	if (!open_scope(writer, encoder, function->offset, 0, &current))
		return false;
	struct ts_dwarf_attributes entry = *function;
	for (uint32_t depth = 0; ts_dwarf_descend(encoder->names, &entry, &depth);) {
		if (depth > deepest)
			continue;
		deepest = shares_the_frame(entry.tag) ? UINT32_MAX : depth;
		close_scopes(writer, depth, &current);
		if (entry.tag == DW_TAG_inlined_subroutine &&
		    !open_scope(writer, encoder, entry.offset, depth, &current))
			return false;
		if ((entry.tag == DW_TAG_variable || entry.tag == DW_TAG_formal_parameter) &&
		    !ts_format_local_vector_append(
			    &writer->locals,
			    describe(encoder, function, &entry, writer->scopes.data[current].name)))
			return false;
	}
	close_scopes(writer, 0, &current);
	return true;
}

bool ts_locals_write(struct ts_locals_writer *writer, struct ts_encoder *encoder, uint64_t offset,
		     const struct ts_span_vector *calls)
{
	const struct ts_local_scope_vector *scopes = &writer->scopes;
	struct ts_dwarf_attributes function;
	writer->scopes.size = writer->locals.size = writer->calls.size = 0;
	if (ts_dwarf_read_entry(encoder->names, offset, &function) &&
	    !read_locals(writer, encoder, &function))
		return false;
	if (!writer->locals.size)
		return true;
	ts_vector_for_each (call, calls) {
		uint64_t entry = encoder->calls.data[call->item].entry;
		size_t at = ts_partition_point(i, scopes->size, scopes->data[i].entry < entry);
		if (at == scopes->size || scopes->data[at].entry != entry)
			continue;
		const struct ts_local_scope *scope = &scopes->data[at];
		struct ts_format_inlined_locals own = { call->start, call->end, scope->first,
							scope->end - scope->first };
		if (!ts_inlined_locals_vector_append(&writer->calls, own))
			return false;
	}
	writer->frame.locals = ts_index_put_vector(encoder->writer->declarations, &writer->locals);
	writer->frame.calls = ts_index_put_vector(encoder->writer->declarations, &writer->calls);
	return true;
}

bool ts_locals_attach(struct ts_locals_writer *writer, uint32_t body)
{
	writer->frame.body = body;
	return !writer->locals.size ||
	       ts_format_frame_vector_append(&writer->frames, writer->frame);
}

static int compare_bodies(const void *left, const void *right)
{
	const struct ts_format_frame *a = left, *b = right;
	return TS_COMPARE(a->body, b->body);
}

void ts_frames_write(struct ts_index_stream *stream, struct ts_format_frame_vector *frames,
		     struct ts_format_footer *footer)
{
	ts_vector_sort(frames, compare_bodies);
	footer->tables[TS_TABLE_FRAMES] = ts_index_put_vector(stream, frames);
}
