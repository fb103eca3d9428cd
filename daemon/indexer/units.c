#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/indexer/overlays.h"
#include "daemon/indexer/unit_state.h"

struct ts_error *ts_unit_indexer_create(const struct ts_unit_context *context,
					struct ts_thread_writer *writer,
					struct ts_unit_indexer **ret)
{
	ts_cleanup_free struct ts_unit_indexer *indexer = malloc(sizeof(*indexer));
	if (!indexer)
		return &ts_enomem;
	*indexer = (struct ts_unit_indexer){
		.context = context,
		.liveness = { context->code, context->symbols, .lines = &indexer->lines },
		.encoder = { writer, .lines = &indexer->lines,
			     .files = { writer, &indexer->lines, .shared = context->shared } },
	};
	struct ts_error *err =
		ts_dwarf_reader_create(context->sections, context->shared, &indexer->names);
	if (!err)
		*ret = ts_steal(indexer);
	return err;
}

void ts_unit_indexer_destroy(struct ts_unit_indexer *indexer)
{
	if (!indexer)
		return;
	ts_dwarf_reader_destroy(indexer->names);
	ts_dwarf_walk_deinit(&indexer->walk);
	ts_line_table_deinit(&indexer->lines);
	ts_liveness_deinit(&indexer->liveness);
	ts_encoder_deinit(&indexer->encoder);
	ts_fragment_vector_deinit(&indexer->fragments);
	ts_variable_vector_deinit(&indexer->variables);
	ts_locals_writer_deinit(&indexer->locals);
	ts_scope_vector_deinit(&indexer->scopes);
	ts_span_vector_deinit(&indexer->parts);
	ts_pair_set_deinit(&indexer->unconfirmed);
	ts_pair_set_deinit(&indexer->matched_parts);
	ts_best_match_vector_deinit(&indexer->best_matches);
	ts_span_vector_deinit(&indexer->call_spans);
	ts_span_vector_deinit(&indexer->claims);
	ts_span_vector_deinit(&indexer->flat);
	free(indexer);
}

const struct ts_fragment_vector *ts_unit_indexer_fragments(const struct ts_unit_indexer *indexer)
{
	return &indexer->fragments;
}

bool ts_unit_indexer_collect(const struct ts_unit_indexer *indexer,
			     struct ts_fragment_vector *fragments,
			     struct ts_variable_vector *variables,
			     struct ts_format_frame_vector *frames)
{
	ts_vector_for_each (fragment, &indexer->fragments)
		if (!ts_fragment_vector_append(fragments, *fragment))
			return false;
	ts_vector_for_each (variable, &indexer->variables)
		if (!ts_variable_vector_append(variables, *variable))
			return false;
	ts_vector_for_each (frame, &indexer->locals.frames)
		if (!ts_format_frame_vector_append(frames, *frame))
			return false;
	return true;
}

/* Below, a function that returns false has run out of memory. */

/* A discarded variable's address is 0, or has no symbol. */
static bool add_variable(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
{
	struct ts_variable variable = { .unit = indexer->number };
	if (!ts_dwarf_variable_address(&indexer->bases, entry, &variable.address))
		return true;
	const struct ts_binary_symbol *symbol =
		ts_symbols_find(indexer->context->symbols, variable.address);
	if (!variable.address || !symbol || symbol->elf.address != variable.address)
		return true;
	struct ts_dwarf_function info = { .has_file = true };
	if (symbol->next_alias ||
	    !ts_dwarf_walk_declaration(&indexer->walk, entry, &info.file, &info.line))
		info = ts_dwarf_names_function(indexer->encoder.names, entry->offset);
	/* Of constants that were merged, only the one that the symbol names will do. */
	if (symbol->next_alias && !ts_text_equal(info.name, symbol->elf.name))
		return true;
	variable.file = ts_unit_files_declared(&indexer->encoder.files, &info);
	variable.line = info.line;
	return !variable.file || !variable.line ||
	       ts_variable_vector_append(&indexer->variables, variable);
}

static bool add_fragment(struct ts_unit_indexer *indexer, struct ts_span span, enum ts_trust trust,
			 struct ts_text function, uint32_t body)
{
	struct ts_fragment fragment = { span.start, span.end,	     function,
					body,	    indexer->number, .trust = trust };
	return ts_fragment_vector_append(&indexer->fragments, fragment);
}

static bool read_entries(struct ts_unit_indexer *indexer)
{
	struct ts_dwarf_entry entry;
	uint32_t closed;
	while (ts_dwarf_walk_next(&indexer->walk, &entry, &closed)) {
		if (!ts_unit_close_scopes(indexer, closed) ||
		    !ts_split_check_entry(&indexer->encoder.check, &entry) ||
		    (entry.tag == DW_TAG_subprogram && !ts_unit_open_function(indexer, &entry)) ||
		    (entry.tag == DW_TAG_inlined_subroutine &&
		     !ts_unit_open_call(indexer, &entry)) ||
		    (entry.tag == DW_TAG_variable && !indexer->context->focus &&
		     !add_variable(indexer, &entry)))
			return false;
	}
	if (indexer->walk.damaged)
		indexer->damaged = "entries";
	return ts_unit_close_scopes(indexer, 0);
}

/* A thunk, or under clang's -g1 any function without inlined calls, has lines and no entry. GNU ld
 * points the entries of discarded copies at it, and those must not win for being entries. */
static bool add_lines(struct ts_unit_indexer *indexer, struct ts_span span)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	const struct ts_span_vector *extents = &symbols->extents, no_calls = { 0 };
	const struct ts_text no_name = { 0 };
	ts_encoder_enter(&indexer->encoder, &(struct ts_dwarf_function){ 0 },
			 (struct ts_code_start){ 0 });
	uint32_t body =
		ts_encoder_write(&indexer->encoder, span, &indexer->liveness.coverage, &no_calls);
	bool vouches = indexer->is_complete && !indexer->damaged && !indexer->is_assembly;
	for (size_t i = ts_spans_search(extents, span.start);
	     vouches && i < extents->size && extents->data[i].end <= span.end; i++) {
		struct ts_span extent = extents->data[i];
		if (extent.start >= span.start && extent.start &&
		    !symbols->all.data[extent.item].next_alias &&
		    !add_fragment(indexer, extent, TS_TRUST_CONFIRMED, no_name, body))
			return false;
	}
	return add_fragment(indexer, span, TS_TRUST_LINES, no_name, body);
}

/* Without the split unit, no line but the opening one is known to be the function's own. A part
 * such as `f.cold` may even open in an inlined call. */
static bool add_skeleton_lines(struct ts_unit_indexer *indexer, struct ts_span span)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	size_t position = ts_spans_search(&symbols->extents, span.start);
	for (struct ts_span part = span; part.start < span.end; part.start = part.end) {
		part.end = span.end;
		const struct ts_span *extent =
			ts_spans_follow(&symbols->extents, &position, part.start, &part.end);
		if (!extent) {
			if (!add_lines(indexer, part))
				return false;
			continue;
		}
		const struct ts_elf_symbol *symbol = &symbols->all.data[extent->item].elf;
		bool is_whole = ts_elf_symbol_is_function(symbol) &&
				!memchr(symbol->name.data, '.', symbol->name.size);
		uint32_t body = ts_encoder_write_without_calls(
			&indexer->encoder, part,
			is_whole ? ts_liveness_opening(&indexer->liveness, symbol->address) : NULL);
		if (!add_fragment(indexer, part, TS_TRUST_LINES, (struct ts_text){ 0 }, body))
			return false;
		ts_vector_last(&indexer->fragments)->omission = TS_OMISSION_DWO_MISSING;
	}
	return true;
}

/* Assembly, padding, and the code of a unit whose functions are in a file that is missing. */
static bool add_bare_lines(struct ts_unit_indexer *indexer)
{
	const struct ts_span_vector *coverage = &indexer->liveness.coverage;
	/* With -fsplit-dwarf-inlining, a skeleton has every function with inlined calls. */
	bool lacks_calls =
		indexer->lacks_split_unit && !indexer->has_functions && !indexer->is_assembly;
	if (!ts_spans_flatten(indexer->claims.data, indexer->claims.size, &indexer->flat))
		return false;
	ts_vector_for_each (claim, &indexer->flat) {
		for (size_t i = ts_spans_search(coverage, claim->start);
		     claim->item == TS_CLAIM_UNIT && i < coverage->size &&
		     coverage->data[i].start < claim->end;
		     i++) {
			struct ts_span span = coverage->data[i];
			span.start = span.start > claim->start ? span.start : claim->start;
			span.end = span.end < claim->end ? span.end : claim->end;
			if (ts_focus_meets(indexer->context->focus, span) &&
			    ts_liveness_stands_alone(&indexer->liveness, span.item,
						     indexer->has_functions) &&
			    !(lacks_calls ? add_skeleton_lines : add_lines)(indexer, span))
				return false;
		}
	}
	return true;
}

/* The unit's own ranges do not say which overlay they mean, so its sequences stand in for them. One
 * that fits several stays where there is no code. */
static bool claim_overlays(struct ts_unit_indexer *indexer)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	struct ts_line_table *lines = &indexer->lines;
	struct ts_span_vector *places = &indexer->flat;
	for (size_t i = 0; symbols->elf->overlays.size && i < lines->sequences.size; i++) {
		struct ts_span span = { .start = lines->sequences.data[i].start,
					.end = lines->sequences.data[i].end };
		if (!ts_overlays_list_fitting(symbols, span, places))
			return false;
		if (places->size == 1) {
			ts_line_table_shift(lines, i, places->data->start - span.start);
			places->data->item = TS_CLAIM_UNIT;
			if (!ts_span_vector_append(&indexer->claims, *places->data))
				return false;
			continue;
		}
		ts_vector_for_each (place, places) {
			if (!add_fragment(indexer, *place, TS_TRUST_LINES, (struct ts_text){ 0 },
					  0))
				return false;
			ts_vector_last(&indexer->fragments)->omission = TS_OMISSION_OVERLAY;
		}
	}
	return true;
}

/* DWARF that was written by hand may have plain numbers where a compiler's has relocations. Among
 * several units, such an address may also be that of code which `ld -r` discarded. */
static uint64_t base_of_plain_addresses(const struct ts_unit_indexer *indexer,
					const struct ts_dwarf_entry *root)
{
	const struct ts_elf *elf = indexer->context->symbols->elf;
	if (elf->header.e_type != ET_REL || ts_dwarf_reader_units(indexer->names)->size != 1 ||
	    !ts_entry_has(root, TS_SLOT_HIGH_PC) || indexer->bases.low_pc >= TS_OBJECT_BASE)
		return 0;
	const struct ts_elf_section *text = ts_elf_section_named(elf, ".text");
	return text ? text->address : 0;
}

static bool read_root(struct ts_unit_indexer *indexer, const struct ts_dwarf_unit *unit,
		      const struct ts_dwarf_entry *root)
{
	indexer->bases = ts_dwarf_bases_of(unit, root);
	indexer->is_assembly = ts_entry_value(root, TS_SLOT_LANGUAGE) == DW_LANG_Mips_Assembler;
	indexer->is_complete = ts_entry_has_addresses(root);
	indexer->plain_base = base_of_plain_addresses(indexer, root);
	if (!ts_unit_read_spans(indexer, root, TS_CLAIM_UNIT, &indexer->claims))
		return false;
	struct ts_span everywhere = { .end = UINT64_MAX, .item = TS_CLAIM_UNIT };
	return (ts_entry_has_addresses(root) && !indexer->damaged) ||
	       ts_span_vector_append(&indexer->claims, everywhere);
}

static enum ts_unit_fate fate_by_claims(const struct ts_unit_indexer *indexer)
{
	const struct ts_focus *focus = indexer->context->focus;
	if (!focus || focus->seeks_twins)
		return TS_UNIT_READ;
	ts_vector_for_each (claim, &indexer->claims)
		if (ts_focus_meets(focus, *claim))
			return TS_UNIT_READ;
	return TS_UNIT_SKIPPED;
}

/* A unit without ranges claims every address, but mostly has no code at all. */
static enum ts_unit_fate fate_by_lines(const struct ts_unit_indexer *indexer,
				       const struct ts_dwarf_entry *root)
{
	const struct ts_focus *focus = indexer->context->focus;
	return focus && !focus->seeks_twins && !ts_entry_has_addresses(root) &&
			       ts_entry_has(root, TS_SLOT_LINES) && !indexer->lines.sequences.size
		       ? TS_UNIT_SKIPPED
		       : TS_UNIT_READ;
}

/* Says whether the unit is to be read on. */
static bool note_fate(const struct ts_unit_indexer *indexer, enum ts_unit_fate fate)
{
	if (!indexer->context->focus)
		return true;
	indexer->context->focus->fates[indexer->number] = fate;
	return fate == TS_UNIT_READ;
}

static struct ts_error *read_lines(struct ts_unit_indexer *indexer,
				   const struct ts_dwarf_unit *unit,
				   const struct ts_dwarf_entry *root)
{
	const struct ts_unit_context *context = indexer->context;
	struct ts_error *err = NULL;
	ts_line_table_clear(&indexer->lines);
	if (ts_entry_has(root, TS_SLOT_LINES))
		err = ts_damage_absorb(context->damage,
				       ts_line_table_read(&indexer->lines, unit, context->shared,
							  root->values[TS_SLOT_LINES]));
	if (err)
		return err;
	for (size_t i = 0; indexer->plain_base && i < indexer->lines.sequences.size; i++)
		if (indexer->lines.sequences.data[i].start < TS_OBJECT_BASE)
			ts_line_table_shift(&indexer->lines, i, indexer->plain_base);
	return claim_overlays(indexer) && ts_liveness_begin(&indexer->liveness) ? NULL : &ts_enomem;
}

/* If the unit is a skeleton and its split unit is here, go on in that one. */
static struct ts_error *enter_split_unit(struct ts_unit_indexer *indexer,
					 const struct ts_dwarf_unit *skeleton,
					 const struct ts_dwarf_entry *root,
					 struct ts_dwarf_reader **names_ret)
{
	const struct ts_unit_context *context = indexer->context;
	uint64_t id;
	if (!ts_split_id(skeleton, root, &id))
		return NULL;
	uint32_t number = ts_pair_set_find(&context->split_ids, 0, id);
	if (number == TS_NOT_FOUND) {
		indexer->is_complete = false;
		indexer->lacks_split_unit = true;
		return NULL;
	}
	const struct ts_split_unit *split = context->split_units.data[number];
	struct ts_dwarf_unit unit;
	struct ts_dwarf_entry split_root;
	if (!ts_dwarf_unit_read(&split->sections, split->offset, &unit)) {
		indexer->damaged = "headers in its .dwo file";
		indexer->lacks_split_unit = true;
		return NULL;
	}
	indexer->bases = ts_dwarf_split_bases(skeleton, root, &unit);
	struct ts_split_check *check = &indexer->encoder.check;
	if (!ts_split_check_read_skeleton(check, &indexer->walk))
		return &ts_enomem;
	struct ts_error *err = ts_dwarf_walk_begin(&indexer->walk, &unit, &split_root);
	if (err || (err = ts_dwarf_reader_create(&split->sections, NULL, names_ret)))
		return err;
	ts_split_check_begin(check, ts_dwarf_names_of_unit(*names_ret, &unit, TS_AT_PRODUCER),
			     ts_entry_value(&split_root, TS_SLOT_LANGUAGE));
	check->is_active &= !split->is_in_program;
	check->has_moved = split->has_rival;
	return ts_split_check_source(check, &indexer->lines, &unit) ? NULL : &ts_enomem;
}

/* If the split unit is not from this build, take back what it told since those positions. */
static void end_split_check(struct ts_unit_indexer *indexer, const struct ts_dwarf_unit *skeleton,
			    size_t first_fragment, size_t first_variable)
{
	struct ts_split_check *check = &indexer->encoder.check;
	ts_split_check_end(check);
	if (!check->has_moved && !check->has_other_code)
		return;
	indexer->variables.size = first_variable;
	for (size_t i = first_fragment; i < indexer->fragments.size; i++) {
		struct ts_fragment *fragment = &indexer->fragments.data[i];
		fragment->omission =
			fragment->omission ? fragment->omission : TS_OMISSION_DWO_REBUILT;
		if (check->has_other_code) {
			fragment->body = 0;
			fragment->trust = TS_TRUST_LINES; /* It may reach into another unit. */
			fragment->function.size = fragment->match_count = 0;
		}
	}
	struct ts_text name =
		ts_text_base_name(ts_dwarf_names_of_unit(indexer->names, skeleton, TS_AT_DWO_NAME));
	ts_damage_note(indexer->context->damage,
		       "a copy of %.*s is from another build with the same DWO id, so %s left out; "
		       "link again, or send only this build's file with the binary",
		       TS_TEXT_EXCERPT(name),
		       check->has_other_code ? "that unit's lines are"
					     : "the lines of its inlined calls are");
}

/* For ts_twins_are_in_doubt(). */
static void note_lines_of_twins(struct ts_unit_indexer *indexer)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	const struct ts_line_table *lines = &indexer->lines;
	ts_vector_for_each (span, &indexer->liveness.sequences) {
		const struct ts_binary_symbol *symbol = ts_symbols_find(symbols, span->start);
		if (!symbol || !symbol->next_alias || symbol->elf.address != span->start ||
		    !span->start)
			continue;
		const struct ts_line_sequence *sequence = &lines->sequences.data[span->item];
		const struct ts_line_row *end =
			ts_line_table_search(lines, sequence, span->start + symbol->elf.size);
		uint64_t hash = 0;
		for (const struct ts_line_row *row = &lines->rows.data[sequence->first_row];
		     row < end; row++) {
			uint32_t place[] = { row->address,
					     ts_unit_files_number(&indexer->encoder.files,
								  row->file),
					     row->line, row->column };
			hash = XXH3_64bits_withSeed(place, sizeof(place), hash);
		}
		ts_twins_note_lines(symbols, symbol, hash);
	}
}

static struct ts_error *index_unit(struct ts_unit_indexer *indexer,
				   const struct ts_dwarf_unit *unit)
{
	struct ts_dwarf_entry root;
	ts_cleanup(ts_dwarf_reader_destroyp) struct ts_dwarf_reader *split_names = NULL;
	struct ts_error *err = ts_dwarf_walk_begin(&indexer->walk, unit, &root);
	/* dwz moves what units share, which is never code, into partial units. */
	if (err || (root.tag == DW_TAG_partial_unit && !ts_entry_has_addresses(&root)))
		return err;
	if (!read_root(indexer, unit, &root))
		return &ts_enomem;
	if (!note_fate(indexer, fate_by_claims(indexer)) ||
	    (err = read_lines(indexer, unit, &root)) ||
	    !note_fate(indexer, fate_by_lines(indexer, &root)) ||
	    (err = enter_split_unit(indexer, unit, &root, &split_names)) ||
	    (indexer->lacks_split_unit && !note_fate(indexer, TS_UNIT_LACKS_SPLIT_UNIT)))
		return err;
	struct ts_text build_folder =
		ts_dwarf_names_of_unit(indexer->names, unit, TS_AT_BUILD_FOLDER);
	const size_t first_fragment = indexer->fragments.size,
		     first_variable = indexer->variables.size;
	if (!ts_encoder_begin(&indexer->encoder, split_names ? split_names : indexer->names,
			      split_names, build_folder) ||
	    !read_entries(indexer) || !add_bare_lines(indexer))
		return &ts_enomem;
	note_lines_of_twins(indexer);
	if (indexer->encoder.check.is_active)
		end_split_check(indexer, unit, first_fragment, first_variable);
	if ((err = ts_dwarf_reader_check(indexer->names)) ||
	    (split_names && (err = ts_dwarf_reader_check(split_names))))
		return err;
	if (!indexer->damaged && indexer->encoder.damaged_names)
		indexer->damaged = "references";
	return indexer->damaged ? ts_dwarf_damaged(unit->offset, indexer->damaged) : NULL;
}

struct ts_error *ts_unit_indexer_run(struct ts_unit_indexer *indexer,
				     const struct ts_dwarf_unit *unit, uint32_t number)
{
	if (ts_dwarf_unit_is_type(unit))
		return NULL;
	indexer->number = number;
	indexer->has_functions = indexer->lacks_split_unit = indexer->encoder.check.is_active =
		false;
	indexer->damaged = NULL;
	indexer->claims.size = 0;
	ts_pair_set_deinit(&indexer->unconfirmed);
	ts_pair_set_deinit(&indexer->matched_parts);
	indexer->best_matches.size = 0;
	return ts_damage_absorb(indexer->context->damage, index_unit(indexer, unit));
}
