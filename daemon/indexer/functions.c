/* Turns a unit's functions and inlined calls into fragments, and chooses among folded twins. */
#include "daemon/indexer/demangle.h"
#include "daemon/indexer/overlays.h"
#include "daemon/indexer/unit_state.h"

bool ts_unit_read_spans(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry,
			uint32_t item, struct ts_span_vector *spans)
{
	const size_t first = spans->size;
	enum ts_dwarf_status status = ts_dwarf_entry_spans(&indexer->bases, entry, item, spans);
	for (size_t i = first; indexer->plain_base && i < spans->size; i++) {
		uint64_t base = spans->data[i].start < TS_OBJECT_BASE ? indexer->plain_base : 0;
		spans->data[i].start += base;
		spans->data[i].end += base;
	}
	if (status == TS_DWARF_DAMAGED)
		indexer->damaged = "address ranges";
	return status != TS_DWARF_NO_MEMORY;
}

/* Of the entry whose spans were just appended, from position `first` on. */
static struct ts_code_start start_of(const struct ts_dwarf_entry *entry,
				     const struct ts_span_vector *spans, size_t first)
{
	bool is_known = first < spans->size && !ts_entry_has(entry, TS_SLOT_RANGES);
	return (struct ts_code_start){ is_known, is_known ? spans->data[first].start : 0 };
}

/* Move those of the spans from position `first` on that lie in the scope's overlay. */
static void shift_spans(const struct ts_unit_indexer *indexer, const struct ts_scope *scope,
			struct ts_span_vector *spans, size_t first)
{
	for (size_t i = first; scope->shift && i < spans->size; i++) {
		struct ts_span span = spans->data[i];
		span.start += scope->shift;
		span.end += scope->shift;
		if (ts_liveness_in_code(&indexer->liveness, span))
			spans->data[i] = span;
	}
}

/* GCC gives a C++ function that is local to its unit only a plain name, which its overloads and the
 * methods of other classes may share. */
static bool has_plain_name(const struct ts_scope *function, const struct ts_binary_symbol *symbol)
{
	return function->info.name.size && !ts_is_mangled(function->info.name) &&
	       ts_is_mangled(symbol->elf.name);
}

/* Of `symbol` and its aliases, the function's own. */
static struct ts_twin_match own_symbol(struct ts_unit_indexer *indexer,
				       const struct ts_scope *function,
				       const struct ts_binary_symbol *symbol)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	struct ts_text class_name = { 0 };
	if (has_plain_name(function, symbol))
		class_name = ts_dwarf_names_declaration(indexer->encoder.names, function->entry)
				     .class_name;
	return ts_twins_match(symbols, symbol, class_name, function->info.name);
}

/* Whether the function is the best so far of those with just the extent of `symbol`. gold drops the
 * symbols of local twins and keeps their entries, so one whose name is still there is better. */
static bool wins_symbol(struct ts_unit_indexer *indexer, const struct ts_scope *function,
			const struct ts_binary_symbol *symbol, enum ts_trust *trust)
{
	const struct ts_unit_context *context = indexer->context;
	_Atomic uint32_t *owner = &context->owners[symbol - context->symbols->all.data];
	uint32_t best = *owner;
	uint32_t confirmed = ts_fragment_rank(TS_TRUST_CONFIRMED, indexer->number);
	if (best > confirmed || (best == confirmed && !has_plain_name(function, symbol)))
		return false;
	if (own_symbol(indexer, function, symbol).count == 1)
		*trust = TS_TRUST_CONFIRMED;
	if (best == confirmed) /* add_part() decides. */
		return *trust == TS_TRUST_CONFIRMED;
	for (uint32_t rank = ts_fragment_rank(*trust, indexer->number); best < rank;)
		if (atomic_compare_exchange_weak(owner, &best, rank))
			return true;
	return false;
}

/* Of the function's parts, keep those that are to be encoded. */
static bool sift_parts(struct ts_unit_indexer *indexer, struct ts_scope *scope)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	struct ts_span_vector *parts = &indexer->parts;
	size_t kept = scope->first_part;
	bool stands_apart = false;
	for (size_t i = kept; i < parts->size; i++) {
		struct ts_span part = parts->data[i];
		enum ts_trust trust;
		if (!ts_liveness_in_code(&indexer->liveness, part) ||
		    !ts_liveness_verify(&indexer->liveness, part, scope->info.name, &trust))
			continue;
		if (!ts_span_vector_append(&indexer->claims, part))
			return false;
		const struct ts_binary_symbol *symbol = ts_symbols_find(symbols, part.start);
		stands_apart |= !symbol || !symbol->next_alias;
		/* A split unit is checked by all of its functions. */
		if (!ts_focus_meets(indexer->context->focus, part) &&
		    !indexer->encoder.check.is_active)
			continue;
		if (trust == TS_TRUST_SIZED && !wins_symbol(indexer, scope, symbol, &trust))
			continue;
		/* Without a symbol to choose by, the first twin will do for all. */
		if (trust < TS_TRUST_SIZED) {
			size_t count = indexer->unconfirmed.size;
			if (ts_pair_set_add(&indexer->unconfirmed, part.end - part.start,
					    part.start) == TS_NOT_FOUND)
				return false;
			if (indexer->unconfirmed.size == count)
				continue;
		}
		part.rank = trust;
		parts->data[kept++] = part;
	}
	/* One with code of its own is no twin. An assembler calls each alias a function. */
	if (!stands_apart && !indexer->is_assembly)
		ts_twins_note_definition(symbols, scope->info.name);
	parts->size = kept;
	scope->live = kept > scope->first_part;
	return true;
}

bool ts_unit_open_function(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
{
	struct ts_scope scope = {
		.depth = entry->depth,
		.is_function = true,
		.entry = entry->offset,
		.first_part = indexer->parts.size,
		.first_call = indexer->encoder.calls.size,
		.first_call_span = indexer->call_spans.size,
	};
	if (ts_entry_has_addresses(entry) || !ts_entry_value(entry, TS_SLOT_NO_CODE)) {
		scope.info = ts_dwarf_names_function(indexer->encoder.names, entry->offset);
		indexer->encoder.damaged_names |= scope.info.damaged;
		indexer->has_functions |= !indexer->is_assembly;
		if (!ts_unit_read_spans(indexer, entry, TS_CLAIM_FUNCTION, &indexer->parts))
			return false;
		for (size_t i = scope.first_part; !scope.shift && i < indexer->parts.size; i++)
			scope.shift = ts_overlays_find_function(
				&indexer->liveness, indexer->parts.data[i], scope.info.name);
		shift_spans(indexer, &scope, &indexer->parts, scope.first_part);
		scope.start = start_of(entry, &indexer->parts, scope.first_part);
		if (!sift_parts(indexer, &scope))
			return false;
	}
	return ts_scope_vector_append(&indexer->scopes, scope);
}

bool ts_unit_open_call(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
{
	struct ts_inlined_call_vector *calls = &indexer->encoder.calls;
	if (!indexer->scopes.size || !ts_vector_last(&indexer->scopes)->live)
		return true;
	uint32_t parent = ts_vector_last(&indexer->scopes)->call;
	struct ts_inlined_call call = {
		.entry = entry->offset,
		.origin = ts_entry_value(entry, TS_SLOT_ORIGIN),
		.origin_form =
			ts_entry_has(entry, TS_SLOT_ORIGIN) ? entry->forms[TS_SLOT_ORIGIN] : 0,
		.parent = parent,
		.depth = parent ? calls->data[parent - 1].depth + 1 : 1,
		.file = ts_entry_has(entry, TS_SLOT_CALL_FILE) ? entry->values[TS_SLOT_CALL_FILE]
							       : UINT32_MAX,
		.line = ts_entry_value(entry, TS_SLOT_CALL_LINE),
		.column = ts_entry_value(entry, TS_SLOT_CALL_COLUMN),
		.discriminator = ts_entry_value(entry, TS_SLOT_DISCRIMINATOR),
	};
	if (call.depth > TS_MAX_INLINE_DEPTH) {
		indexer->damaged = "or too deeply nested inlined calls";
		return true;
	}
	struct ts_scope scope = { .depth = entry->depth,
				  .live = true,
				  .call = calls->size + 1,
				  .shift = ts_vector_last(&indexer->scopes)->shift };
	size_t first_span = indexer->call_spans.size;
	if (!ts_unit_read_spans(indexer, entry, calls->size, &indexer->call_spans))
		return false;
	shift_spans(indexer, &scope, &indexer->call_spans, first_span);
	call.start = start_of(entry, &indexer->call_spans, first_span);
	return ts_inlined_call_vector_append(calls, call) &&
	       ts_scope_vector_append(&indexer->scopes, scope);
}

/* With the lines of the `sequence` at that position, or if TS_NOT_FOUND with the first at each
 * address. `match` is for the symbol there, if that has aliases. */
static struct ts_fragment encode_part(struct ts_unit_indexer *indexer, struct ts_span part,
				      const struct ts_scope *function, struct ts_twin_match match,
				      uint32_t sequence)
{
	struct ts_span own = part;
	own.item = sequence;
	struct ts_span_vector only = { .data = &own, .size = 1 };
	uint32_t body = ts_encoder_write(
		&indexer->encoder, part,
		own.item == TS_NOT_FOUND ? &indexer->liveness.coverage : &only, &indexer->flat);
	if (!ts_locals_attach(&indexer->locals, body))
		ts_builder_fail(indexer->encoder.writer);
	struct ts_text name = match.symbol ? match.symbol->elf.name : function->info.name;
	return (struct ts_fragment){ part.start,
				     part.end,
				     name,
				     body,
				     indexer->number,
				     part.rank,
				     .match_count =
					     match.count < UINT16_MAX ? match.count : UINT16_MAX,
				     .has_calls = indexer->flat.size,
				     .is_assembly = indexer->is_assembly };
}

/* How badly that `sequence` suits the function at `part` and what is inlined in it. */
static uint64_t mismatch(const struct ts_unit_indexer *indexer, struct ts_span part,
			 const struct ts_scope *function, uint32_t sequence)
{
	const struct ts_liveness *liveness = &indexer->liveness;
	const struct ts_encoder *encoder = &indexer->encoder;
	uint64_t sum =
		ts_liveness_distance(liveness, sequence, part, encoder->names, function->entry);
	ts_vector_for_each (call, &indexer->flat)
		if (call->start >= part.start && call->end <= part.end)
			sum += ts_liveness_distance(liveness, sequence, *call, encoder->names,
						    encoder->calls.data[call->item].entry);
	return sum;
}

static uint64_t mismatch_of_first_lines(const struct ts_unit_indexer *indexer, struct ts_span part,
					const struct ts_scope *function)
{
	const struct ts_span *first = ts_spans_find(&indexer->liveness.coverage, part.start);
	return first ? mismatch(indexer, part, function, first->item) : UINT64_MAX;
}

/* gold keeps the symbol of the first twin, so the entry that suits the first lines is its own. */
static void challenge(struct ts_unit_indexer *indexer, struct ts_best_match *best,
		      struct ts_span part, const struct ts_scope *function,
		      struct ts_twin_match match)
{
	struct ts_fragment *fragment = &indexer->fragments.data[best->fragment];
	if (match.symbol && match.symbol->elf.name.data != fragment->function.data)
		return;
	uint64_t score = mismatch_of_first_lines(indexer, part, function);
	if (score >= best->mismatch)
		return;
	best->mismatch = score;
	*fragment = encode_part(indexer, part, function, match, TS_NOT_FOUND);
}

/* Of the sequences that suit the function equally well, move `sequence` to the one that suits its
 * inlined calls. False if different lines still remain to choose from. */
static bool break_tie(const struct ts_unit_indexer *indexer, struct ts_span part,
		      const struct ts_scope *function, uint32_t *sequence)
{
	uint64_t least = UINT64_MAX;
	bool is_decided = true;
	ts_vector_for_each (rival, &indexer->liveness.best) {
		if (ts_line_table_same_rows(&indexer->lines, *rival, *sequence))
			continue;
		if (least == UINT64_MAX)
			least = mismatch(indexer, part, function, *sequence);
		uint64_t score = mismatch(indexer, part, function, *rival);
		if (score <= least) {
			is_decided = score < least;
			least = score;
			*sequence = *rival;
		}
	}
	return is_decided;
}

/* Compare a split unit's function with the program's symbol and first line. */
static void check_start(struct ts_unit_indexer *indexer, struct ts_span part,
			const struct ts_scope *function, const struct ts_binary_symbol *symbol)
{
	struct ts_encoder *encoder = &indexer->encoder;
	if (!symbol || symbol->elf.address != part.start ||
	    !ts_text_equal(symbol->elf.name, function->info.name))
		return;
	encoder->check.has_other_code |= !symbol->next_alias && symbol->elf.size &&
					 symbol->elf.size != part.end - part.start;
	const struct ts_line_row *opening = ts_liveness_opening(&indexer->liveness, part.start);
	encoder->check.has_moved |=
		opening && opening->line < encoder->function.line &&
		ts_unit_files_number(&encoder->files, opening->file) == encoder->function.file;
}

static bool add_part(struct ts_unit_indexer *indexer, struct ts_span part,
		     const struct ts_scope *function)
{
	const struct ts_binary_symbol *symbol =
		ts_symbols_find(indexer->context->symbols, part.start);
	/* If the index will use this name, demangle it now, while all threads are at work. */
	if (!symbol)
		ts_builder_name(indexer->encoder.writer, function->info.name);
	struct ts_twin_match match = { 0 };
	if (symbol && symbol->next_alias)
		match = own_symbol(indexer, function, symbol);
	bool may_have_rivals =
		part.rank == TS_TRUST_CONFIRMED && symbol && has_plain_name(function, symbol);
	uint32_t number = TS_NOT_FOUND;
	if (may_have_rivals &&
	    (number = ts_pair_set_add(&indexer->matched_parts, part.end - part.start,
				      part.start)) == TS_NOT_FOUND)
		return false;
	if (number < indexer->best_matches.size) {
		challenge(indexer, &indexer->best_matches.data[number], part, function, match);
		return true;
	}
	const struct ts_span *call = ts_spans_find(&indexer->flat, part.start);
	const struct ts_u32_vector *best = &indexer->liveness.best;
	ts_liveness_find_own(&indexer->liveness, part, indexer->encoder.names, function->entry,
			     call ? indexer->encoder.calls.data[call->item].entry : 0);
	uint32_t sequence = best->size ? best->data[0] : TS_NOT_FOUND;
	/* A sole symbol is the first twin's, and an assembler writes entries and lines in one
	 * order. */
	bool is_known = (symbol && !symbol->next_alias) || indexer->is_assembly ||
			break_tie(indexer, part, function, &sequence);
	if (may_have_rivals) {
		/* With no choice of lines to go by, the first entry stays. */
		struct ts_best_match first = {
			indexer->fragments.size,
			best->size ? mismatch_of_first_lines(indexer, part, function) : 0
		};
		if (!ts_best_match_vector_append(&indexer->best_matches, first))
			return false;
	}
	indexer->encoder.check.skips_rows = best->size;
	if (indexer->encoder.check.is_active && !best->size)
		check_start(indexer, part, function, symbol);
	struct ts_fragment fragment = encode_part(indexer, part, function, match, sequence);
	if (!is_known) {
		fragment.body = 0;
		fragment.omission = TS_OMISSION_FOLDED;
	}
	return ts_fragment_vector_append(&indexer->fragments, fragment);
}

static bool close_function(struct ts_unit_indexer *indexer, const struct ts_scope *scope)
{
	struct ts_span_vector *spans = &indexer->call_spans;
	size_t count = spans->size - scope->first_call_span;
	/* A call comes after the one that it is in, so the highest item is the innermost. */
	if (!ts_spans_flatten(count ? &spans->data[scope->first_call_span] : NULL, count,
			      &indexer->flat))
		return false;
	if (indexer->context->wants_locals &&
	    !ts_locals_write(&indexer->locals, &indexer->encoder, scope->entry, &indexer->flat))
		return false;
	ts_encoder_enter(&indexer->encoder, &scope->info, scope->start);
	for (size_t i = scope->first_part; i < indexer->parts.size; i++)
		if (!add_part(indexer, indexer->parts.data[i], scope))
			return false;
	indexer->parts.size = scope->first_part;
	indexer->encoder.calls.size = scope->first_call;
	spans->size = scope->first_call_span;
	return true;
}

bool ts_unit_close_scopes(struct ts_unit_indexer *indexer, uint32_t depth)
{
	struct ts_scope_vector *scopes = &indexer->scopes;
	while (scopes->size && ts_vector_last(scopes)->depth >= depth) {
		const struct ts_scope *scope = &scopes->data[--scopes->size];
		if (scope->is_function && scope->live && !close_function(indexer, scope))
			return false;
	}
	return true;
}
