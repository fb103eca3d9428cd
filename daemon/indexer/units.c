#include "daemon/indexer/units.h"

#include "daemon/indexer/dwarf/addresses.h"
#include "daemon/indexer/encoder.h"
#include "daemon/indexer/liveness.h"

/* A function or an inlined call whose children are being read. */
struct scope {
	uint32_t depth;
	bool is_function;
	bool live;     /* The calls inside it are wanted. */
	uint32_t call; /* Its position among the encoder's calls, plus 1; 0 for a function. */
	/* A function's share of the vectors reaches from these to their ends. */
	size_t first_part, first_call, first_call_span;
	struct ts_dwarf_function function;
};

TS_DEFINE_VECTOR(scope_vector, struct scope)

struct ts_unit_indexer {
	const struct ts_unit_context *context;
	struct ts_dwarf_names *names;
	struct ts_dwarf_walk walk;
	struct ts_line_table lines;
	struct ts_liveness liveness;
	struct ts_encoder encoder;
	struct ts_piece_vector pieces;

	/* Of the unit in hand. */
	uint32_t number;
	struct ts_dwarf_bases bases;
	bool is_assembly, has_functions;
	const char *damaged; /* What is, or NULL. */
	struct scope_vector scopes;
	struct ts_span_vector
		parts; /* The live code of the open functions. A rank is a ts_trust. */
	struct ts_span_vector call_spans;
	struct ts_span_vector claims; /* An item is a `enum claim`. */
	struct ts_span_vector flat;
};

/* Lines make a piece of their own only where the unit has code and none of its functions does. */
enum claim {
	CLAIM_UNIT,
	CLAIM_FUNCTION,
};

struct ts_error *ts_unit_indexer_create(const struct ts_unit_context *context, struct ts_lane *lane,
					struct ts_unit_indexer **ret)
{
	ts_cleanup_free struct ts_unit_indexer *indexer = malloc(sizeof(*indexer));
	if (!indexer)
		return &ts_enomem;
	*indexer = (struct ts_unit_indexer){
		.context = context,
		.liveness = { context->code, context->symbols, .lines = &indexer->lines },
		.encoder = { lane, .lines = &indexer->lines },
	};
	struct ts_error *err =
		ts_dwarf_names_create(context->sections, context->shared, &indexer->names);
	if (!err)
		*ret = ts_steal(indexer);
	return err;
}

void ts_unit_indexer_destroy(struct ts_unit_indexer *indexer)
{
	if (!indexer)
		return;
	ts_dwarf_names_destroy(indexer->names);
	ts_dwarf_walk_deinit(&indexer->walk);
	ts_line_table_deinit(&indexer->lines);
	ts_liveness_deinit(&indexer->liveness);
	ts_encoder_deinit(&indexer->encoder);
	ts_piece_vector_deinit(&indexer->pieces);
	scope_vector_deinit(&indexer->scopes);
	ts_span_vector_deinit(&indexer->parts);
	ts_span_vector_deinit(&indexer->call_spans);
	ts_span_vector_deinit(&indexer->claims);
	ts_span_vector_deinit(&indexer->flat);
	free(indexer);
}

const struct ts_piece_vector *ts_unit_indexer_pieces(const struct ts_unit_indexer *indexer)
{
	return &indexer->pieces;
}

/* Below, a function that returns false has run out of memory. */

static bool read_spans(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry,
		       uint32_t item, struct ts_span_vector *spans)
{
	enum ts_dwarf_status status = ts_dwarf_entry_spans(&indexer->bases, entry, item, spans);
	if (status == TS_DWARF_DAMAGED)
		indexer->damaged = "address ranges";
	return status != TS_DWARF_NO_MEMORY;
}

static bool is_owned_elsewhere(struct ts_unit_indexer *indexer,
			       const struct ts_binary_symbol *symbol, struct ts_span part)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	if (!symbol || symbol->elf.address != part.start ||
	    symbol->elf.size != part.end - part.start)
		return false;
	_Atomic uint32_t *owner = &indexer->context->owners[symbol - symbols->all.data];
	uint32_t seen = *owner;
	while (!seen || seen > indexer->number + 1)
		if (atomic_compare_exchange_weak(owner, &seen, indexer->number + 1))
			return false;
	return true;
}

/* Of the function's parts, keep those that are to be encoded. */
static bool sift_parts(struct ts_unit_indexer *indexer, struct scope *scope)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	struct ts_span_vector *parts = &indexer->parts;
	size_t kept = scope->first_part;
	bool stands_apart = false;
	for (size_t i = kept; i < parts->size; i++) {
		struct ts_span part = parts->data[i];
		enum ts_trust trust;
		if (!ts_liveness_in_code(&indexer->liveness, part) ||
		    !ts_liveness_judge(&indexer->liveness, part, scope->function.name, &trust))
			continue;
		if (!ts_span_vector_append(&indexer->claims, part))
			return false;
		const struct ts_binary_symbol *symbol = ts_symbols_find(symbols, part.start);
		stands_apart |= !symbol || !symbol->next_alias;
		part.rank = trust;
		if (!is_owned_elsewhere(indexer, symbol, part))
			parts->data[kept++] = part;
	}
	/* One with code of its own is no twin. An assembler calls each alias a function. */
	if (!stands_apart && !indexer->is_assembly)
		ts_symbols_note_definition(symbols, scope->function.name);
	parts->size = kept;
	scope->live = kept > scope->first_part;
	return true;
}

static bool open_function(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
{
	struct scope scope = {
		.depth = entry->depth,
		.is_function = true,
		.first_part = indexer->parts.size,
		.first_call = indexer->encoder.calls.size,
		.first_call_span = indexer->call_spans.size,
	};
	if (ts_entry_has_addresses(entry) || !ts_entry_value(entry, TS_SLOT_NO_CODE)) {
		scope.function = ts_dwarf_names_function(indexer->encoder.names, entry->offset);
		indexer->encoder.damaged_names |= scope.function.damaged;
		indexer->has_functions |= !indexer->is_assembly;
		if (!read_spans(indexer, entry, CLAIM_FUNCTION, &indexer->parts) ||
		    !sift_parts(indexer, &scope))
			return false;
	}
	return scope_vector_append(&indexer->scopes, scope);
}

static bool open_call(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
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
	struct scope scope = { .depth = entry->depth, .live = true, .call = calls->size + 1 };
	return read_spans(indexer, entry, calls->size, &indexer->call_spans) &&
	       ts_inlined_call_vector_append(calls, call) &&
	       scope_vector_append(&indexer->scopes, scope);
}

static bool add_piece(struct ts_unit_indexer *indexer, struct ts_span span, enum ts_trust trust,
		      struct ts_text function, uint32_t body)
{
	struct ts_piece piece = { span.start, span.end, function, body, indexer->number, trust };
	return ts_piece_vector_append(&indexer->pieces, piece);
}

static bool add_part(struct ts_unit_indexer *indexer, struct ts_span part,
		     const struct ts_dwarf_function *function)
{
	const struct ts_span *call = ts_spans_find(&indexer->flat, part.start);
	struct ts_dwarf_function callee = { 0 };
	if (call)
		callee = ts_dwarf_names_function(indexer->encoder.names,
						 indexer->encoder.calls.data[call->item].entry);
	struct ts_span own = part;
	own.item = ts_liveness_own_sequence(&indexer->liveness, part, function, &callee);
	struct ts_span_vector only = { .data = &own, .size = 1 };
	uint32_t body = ts_encoder_write(
		&indexer->encoder, part,
		own.item == TS_NOT_FOUND ? &indexer->liveness.coverage : &only, &indexer->flat);
	/* If the index will use this name, demangle it now, while all threads are at work. */
	if (!ts_symbols_find(indexer->context->symbols, part.start))
		ts_draft_name(indexer->encoder.lane, function->name);
	return add_piece(indexer, part, part.rank, function->name, body);
}

static bool close_function(struct ts_unit_indexer *indexer, const struct scope *scope)
{
	struct ts_span_vector *spans = &indexer->call_spans;
	size_t count = spans->size - scope->first_call_span;
	/* A call comes after the one that it is in, so the highest item is the innermost. */
	if (!ts_spans_flatten(count ? &spans->data[scope->first_call_span] : NULL, count,
			      &indexer->flat))
		return false;
	for (size_t i = scope->first_part; i < indexer->parts.size; i++)
		if (!add_part(indexer, indexer->parts.data[i], &scope->function))
			return false;
	indexer->parts.size = scope->first_part;
	indexer->encoder.calls.size = scope->first_call;
	spans->size = scope->first_call_span;
	return true;
}

static bool close_scopes(struct ts_unit_indexer *indexer, uint32_t depth)
{
	struct scope_vector *scopes = &indexer->scopes;
	while (scopes->size && ts_vector_last(scopes)->depth >= depth) {
		const struct scope *scope = &scopes->data[--scopes->size];
		if (scope->is_function && scope->live && !close_function(indexer, scope))
			return false;
	}
	return true;
}

static bool read_functions(struct ts_unit_indexer *indexer)
{
	struct ts_dwarf_entry entry;
	uint32_t closed;
	while (ts_dwarf_walk_next(&indexer->walk, &entry, &closed)) {
		if (!close_scopes(indexer, closed) ||
		    (entry.tag == DW_TAG_subprogram && !open_function(indexer, &entry)) ||
		    (entry.tag == DW_TAG_inlined_subroutine && !open_call(indexer, &entry)))
			return false;
	}
	if (indexer->walk.damaged)
		indexer->damaged = "entries";
	return close_scopes(indexer, 0);
}

/* Assembly, padding, and the code of a unit whose functions are in a file that is missing. */
static bool add_bare_lines(struct ts_unit_indexer *indexer)
{
	const struct ts_span_vector *coverage = &indexer->liveness.coverage, no_calls = { 0 };
	if (!ts_spans_flatten(indexer->claims.data, indexer->claims.size, &indexer->flat))
		return false;
	ts_vector_for_each (claim, &indexer->flat) {
		for (size_t i = ts_spans_search(coverage, claim->start);
		     claim->item == CLAIM_UNIT && i < coverage->size &&
		     coverage->data[i].start < claim->end;
		     i++) {
			struct ts_span span = coverage->data[i];
			span.start = span.start > claim->start ? span.start : claim->start;
			span.end = span.end < claim->end ? span.end : claim->end;
			if (ts_liveness_stands_alone(&indexer->liveness, span.item,
						     indexer->has_functions) &&
			    !add_piece(
				    indexer, span, TS_TRUST_LINES, (struct ts_text){ 0 },
				    ts_encoder_write(&indexer->encoder, span, coverage, &no_calls)))
				return false;
		}
	}
	return true;
}

static struct ts_error *read_root(struct ts_unit_indexer *indexer, const struct ts_dwarf_unit *unit,
				  const struct ts_dwarf_entry *root)
{
	const struct ts_unit_context *context = indexer->context;
	indexer->bases = ts_dwarf_bases_of(unit, root);
	indexer->is_assembly = ts_entry_value(root, TS_SLOT_LANGUAGE) == DW_LANG_Mips_Assembler;
	if (!read_spans(indexer, root, CLAIM_UNIT, &indexer->claims))
		return &ts_enomem;
	struct ts_span everywhere = { .end = UINT64_MAX, .item = CLAIM_UNIT };
	if ((!ts_entry_has_addresses(root) || indexer->damaged) &&
	    !ts_span_vector_append(&indexer->claims, everywhere))
		return &ts_enomem;

	struct ts_error *err = NULL;
	ts_line_table_clear(&indexer->lines);
	if (ts_entry_has(root, TS_SLOT_LINES))
		err = ts_damage_absorb(context->damage,
				       ts_line_table_read(&indexer->lines, unit, context->shared,
							  root->values[TS_SLOT_LINES]));
	return err || ts_liveness_begin(&indexer->liveness) ? err : &ts_enomem;
}

/* If the unit is a skeleton and its split unit is here, go on in that one. */
static struct ts_error *enter_split_unit(struct ts_unit_indexer *indexer,
					 const struct ts_dwarf_unit *skeleton,
					 const struct ts_dwarf_entry *root,
					 struct ts_dwarf_names **names_ret)
{
	const struct ts_unit_context *context = indexer->context;
	uint64_t id;
	uint32_t number = ts_split_id(skeleton, root, &id)
				  ? ts_pair_set_find(&context->split_ids, 0, id)
				  : TS_NOT_FOUND;
	if (number == TS_NOT_FOUND)
		return NULL;
	const struct ts_split_unit *split = context->split_units.data[number];
	struct ts_dwarf_unit unit;
	struct ts_dwarf_entry split_root;
	if (!ts_dwarf_unit_read(&split->sections, split->offset, &unit)) {
		indexer->damaged = "headers in its .dwo file";
		return NULL;
	}
	indexer->bases = ts_dwarf_split_bases(skeleton, root, &unit);
	struct ts_error *err = ts_dwarf_walk_begin(&indexer->walk, &unit, &split_root);
	return err ? err : ts_dwarf_names_create(&split->sections, NULL, names_ret);
}

static struct ts_error *index_unit(struct ts_unit_indexer *indexer,
				   const struct ts_dwarf_unit *unit)
{
	struct ts_dwarf_entry root;
	ts_cleanup(ts_dwarf_names_destroyp) struct ts_dwarf_names *split_names = NULL;
	struct ts_error *err = ts_dwarf_walk_begin(&indexer->walk, unit, &root);
	/* dwz moves what units share, which is never code, into partial units. */
	if (err || (root.tag == DW_TAG_partial_unit && !ts_entry_has_addresses(&root)))
		return err;
	if ((err = read_root(indexer, unit, &root)) ||
	    (err = enter_split_unit(indexer, unit, &root, &split_names)))
		return err;
	struct ts_text build_folder = ts_dwarf_names_of_unit(indexer->names, unit, DW_AT_comp_dir);
	if (!ts_encoder_begin(&indexer->encoder, split_names ? split_names : indexer->names,
			      split_names, build_folder) ||
	    !read_functions(indexer) || !add_bare_lines(indexer))
		return &ts_enomem;
	if (!indexer->damaged && indexer->encoder.damaged_names)
		indexer->damaged = "references";
	return indexer->damaged ? ts_dwarf_damaged(unit->offset, indexer->damaged) : NULL;
}

struct ts_error *ts_unit_indexer_run(struct ts_unit_indexer *indexer,
				     const struct ts_dwarf_unit *unit, uint32_t number)
{
	indexer->number = number;
	indexer->has_functions = false;
	indexer->damaged = NULL;
	indexer->claims.size = 0;
	return ts_damage_absorb(indexer->context->damage, index_unit(indexer, unit));
}
