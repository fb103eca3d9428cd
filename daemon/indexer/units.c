#include "daemon/indexer/units.h"

#include "daemon/indexer/demangle.h"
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
	uint64_t entry;
	struct ts_dwarf_function facts;
	struct ts_code_start start;
};

TS_DEFINE_VECTOR(scope_vector, struct scope)

/* Of the unit's functions whose plain names fit one symbol, the one that has its piece so far. */
struct holder {
	size_t piece;
	uint64_t misfit;
};

TS_DEFINE_VECTOR(holder_vector, struct holder)

struct ts_unit_indexer {
	const struct ts_unit_context *context;
	struct ts_dwarf_names *names;
	struct ts_dwarf_walk walk;
	struct ts_line_table lines;
	struct ts_liveness liveness;
	struct ts_encoder encoder;
	struct ts_piece_vector pieces;
	struct ts_variable_vector variables;

	/* Of the unit in hand. */
	uint32_t number;
	struct ts_dwarf_bases bases;
	bool is_assembly, has_functions;
	bool is_complete;    /* It says where its code is, and all its entries are here. */
	const char *damaged; /* What is, or NULL. */
	struct scope_vector scopes;
	struct ts_span_vector
		parts; /* The live code of the open functions. A rank is a ts_trust. */
	struct ts_pair_set
		unconfirmed;	 /* The sizes and starts of parts that no symbol vouches for. */
	struct ts_pair_set held; /* The sizes and starts of the holders' parts. */
	struct holder_vector holders;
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
		.encoder = { lane, .lines = &indexer->lines,
			     .files = { lane, &indexer->lines, context->sections,
					.shared = context->shared } },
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
	ts_variable_vector_deinit(&indexer->variables);
	scope_vector_deinit(&indexer->scopes);
	ts_span_vector_deinit(&indexer->parts);
	ts_pair_set_deinit(&indexer->unconfirmed);
	ts_pair_set_deinit(&indexer->held);
	holder_vector_deinit(&indexer->holders);
	ts_span_vector_deinit(&indexer->call_spans);
	ts_span_vector_deinit(&indexer->claims);
	ts_span_vector_deinit(&indexer->flat);
	free(indexer);
}

const struct ts_piece_vector *ts_unit_indexer_pieces(const struct ts_unit_indexer *indexer)
{
	return &indexer->pieces;
}

const struct ts_variable_vector *ts_unit_indexer_variables(const struct ts_unit_indexer *indexer)
{
	return &indexer->variables;
}

/* Of the entry whose spans were just appended, from position `first` on. */
static struct ts_code_start start_of(const struct ts_dwarf_entry *entry,
				     const struct ts_span_vector *spans, size_t first)
{
	bool is_known = first < spans->size && !ts_entry_has(entry, TS_SLOT_RANGES);
	return (struct ts_code_start){ is_known, is_known ? spans->data[first].start : 0 };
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

/* GCC gives a C++ function that is local to its unit only a plain name, which its overloads and the
 * methods of other classes may share. */
static bool has_plain_name(const struct scope *function, const struct ts_binary_symbol *symbol)
{
	return function->facts.name.size && !ts_is_mangled(function->facts.name) &&
	       ts_is_mangled(symbol->elf.name);
}

/* Of `symbol` and its aliases, the function's own, or NULL. */
static const struct ts_binary_symbol *own_symbol(struct ts_unit_indexer *indexer,
						 const struct scope *function,
						 const struct ts_binary_symbol *symbol)
{
	const struct ts_symbols *symbols = indexer->context->symbols;
	struct ts_text class_name = { 0 };
	if (has_plain_name(function, symbol))
		class_name = ts_dwarf_names_declaration(indexer->encoder.names, function->entry)
				     .class_name;
	return class_name.size
		       ? ts_symbols_match_method(symbols, symbol, class_name, function->facts.name)
		       : ts_symbols_match(symbols, symbol, function->facts.name);
}

/* Whether the function is the best so far of those with just the extent of `symbol`. gold drops the
 * symbols of local twins and keeps their entries, so one whose name is still there is better. */
static bool wins_symbol(struct ts_unit_indexer *indexer, const struct scope *function,
			const struct ts_binary_symbol *symbol, enum ts_trust *trust)
{
	const struct ts_unit_context *context = indexer->context;
	_Atomic uint32_t *owner = &context->owners[symbol - context->symbols->all.data];
	uint32_t best = *owner;
	uint32_t confirmed = ts_piece_rank(TS_TRUST_CONFIRMED, indexer->number);
	if (best > confirmed || (best == confirmed && !has_plain_name(function, symbol)))
		return false;
	if (own_symbol(indexer, function, symbol))
		*trust = TS_TRUST_CONFIRMED;
	if (best == confirmed) /* add_part() decides. */
		return *trust == TS_TRUST_CONFIRMED;
	for (uint32_t rank = ts_piece_rank(*trust, indexer->number); best < rank;)
		if (atomic_compare_exchange_weak(owner, &best, rank))
			return true;
	return false;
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
		    !ts_liveness_judge(&indexer->liveness, part, scope->facts.name, &trust))
			continue;
		if (!ts_span_vector_append(&indexer->claims, part))
			return false;
		const struct ts_binary_symbol *symbol = ts_symbols_find(symbols, part.start);
		stands_apart |= !symbol || !symbol->next_alias;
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
		ts_symbols_note_definition(symbols, scope->facts.name);
	parts->size = kept;
	scope->live = kept > scope->first_part;
	return true;
}

static bool open_function(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
{
	struct scope scope = {
		.depth = entry->depth,
		.is_function = true,
		.entry = entry->offset,
		.first_part = indexer->parts.size,
		.first_call = indexer->encoder.calls.size,
		.first_call_span = indexer->call_spans.size,
	};
	if (ts_entry_has_addresses(entry) || !ts_entry_value(entry, TS_SLOT_NO_CODE)) {
		scope.facts = ts_dwarf_names_function(indexer->encoder.names, entry->offset);
		indexer->encoder.damaged_names |= scope.facts.damaged;
		indexer->has_functions |= !indexer->is_assembly;
		if (!read_spans(indexer, entry, CLAIM_FUNCTION, &indexer->parts))
			return false;
		scope.start = start_of(entry, &indexer->parts, scope.first_part);
		if (!sift_parts(indexer, &scope))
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
	size_t first_span = indexer->call_spans.size;
	if (!read_spans(indexer, entry, calls->size, &indexer->call_spans))
		return false;
	call.start = start_of(entry, &indexer->call_spans, first_span);
	return ts_inlined_call_vector_append(calls, call) &&
	       scope_vector_append(&indexer->scopes, scope);
}

/* A discarded variable's address is 0, or has no symbol. */
static bool add_variable(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry)
{
	struct ts_variable variable = { .unit = indexer->number };
	if (!ts_dwarf_variable_address(&indexer->bases, indexer->walk.cursor, entry,
				       &variable.address))
		return true;
	const struct ts_binary_symbol *symbol =
		ts_symbols_find(indexer->context->symbols, variable.address);
	if (!variable.address || !symbol || symbol->elf.address != variable.address)
		return true;
	struct ts_dwarf_function facts = { .has_file = true };
	if (symbol->next_alias ||
	    !ts_dwarf_walk_declaration(&indexer->walk, entry, &facts.file, &facts.line))
		facts = ts_dwarf_names_function(indexer->encoder.names, entry->offset);
	/* Of constants that were merged, only the one that the symbol names will do. */
	if (symbol->next_alias && !ts_text_equal(facts.name, symbol->elf.name))
		return true;
	variable.file = ts_unit_files_declared(&indexer->encoder.files, &facts);
	variable.line = facts.line;
	return !variable.file || !variable.line ||
	       ts_variable_vector_append(&indexer->variables, variable);
}

static bool add_piece(struct ts_unit_indexer *indexer, struct ts_span span, enum ts_trust trust,
		      struct ts_text function, uint32_t body)
{
	struct ts_piece piece = { span.start, span.end, function, body, indexer->number, trust };
	return ts_piece_vector_append(&indexer->pieces, piece);
}

static struct ts_piece encode_part(struct ts_unit_indexer *indexer, struct ts_span part,
				   const struct scope *function, uint32_t sequence)
{
	struct ts_span own = part;
	own.item = sequence;
	struct ts_span_vector only = { .data = &own, .size = 1 };
	uint32_t body = ts_encoder_write(
		&indexer->encoder, part,
		own.item == TS_NOT_FOUND ? &indexer->liveness.coverage : &only, &indexer->flat);
	const struct ts_binary_symbol *symbol =
		ts_symbols_find(indexer->context->symbols, part.start);
	/* If the index will use this name, demangle it now, while all threads are at work. */
	if (!symbol)
		ts_draft_name(indexer->encoder.lane, function->facts.name);
	symbol = symbol && symbol->next_alias ? own_symbol(indexer, function, symbol) : NULL;
	struct ts_text name = symbol ? symbol->elf.name : function->facts.name;
	return (struct ts_piece){ part.start, part.end, name, body, indexer->number, part.rank };
}

/* How badly the first lines at `part` suit the function and what is inlined in it. */
static uint64_t misfit(const struct ts_unit_indexer *indexer, struct ts_span part,
		       const struct scope *function)
{
	const struct ts_liveness *liveness = &indexer->liveness;
	const struct ts_encoder *encoder = &indexer->encoder;
	uint64_t sum = ts_liveness_distance(liveness, part, encoder->names, function->entry);
	ts_vector_for_each (call, &indexer->flat)
		if (call->start >= part.start && call->end <= part.end)
			sum += ts_liveness_distance(liveness, *call, encoder->names,
						    encoder->calls.data[call->item].entry);
	return sum;
}

/* gold keeps the symbol of the first twin, so the entry that suits the first lines is its own. */
static void challenge(struct ts_unit_indexer *indexer, struct holder *holder, struct ts_span part,
		      const struct scope *function)
{
	struct holder rival = { holder->piece, misfit(indexer, part, function) };
	if (rival.misfit >= holder->misfit)
		return;
	*holder = rival;
	indexer->pieces.data[holder->piece] = encode_part(indexer, part, function, TS_NOT_FOUND);
}

static bool add_part(struct ts_unit_indexer *indexer, struct ts_span part,
		     const struct scope *function)
{
	const struct ts_binary_symbol *symbol =
		ts_symbols_find(indexer->context->symbols, part.start);
	bool may_have_rivals =
		part.rank == TS_TRUST_CONFIRMED && symbol && has_plain_name(function, symbol);
	uint32_t number = TS_NOT_FOUND;
	if (may_have_rivals && (number = ts_pair_set_add(&indexer->held, part.end - part.start,
							 part.start)) == TS_NOT_FOUND)
		return false;
	if (number < indexer->holders.size) {
		challenge(indexer, &indexer->holders.data[number], part, function);
		return true;
	}
	const struct ts_span *call = ts_spans_find(&indexer->flat, part.start);
	uint32_t sequence = ts_liveness_own_sequence(
		&indexer->liveness, part, indexer->encoder.names, function->entry,
		call ? indexer->encoder.calls.data[call->item].entry : 0);
	if (may_have_rivals) {
		/* Without a choice of lines there is nothing to go by, and the first entry stays.
		 */
		struct holder holder = { indexer->pieces.size,
					 sequence == TS_NOT_FOUND
						 ? 0
						 : misfit(indexer, part, function) };
		if (!holder_vector_append(&indexer->holders, holder))
			return false;
	}
	return ts_piece_vector_append(&indexer->pieces,
				      encode_part(indexer, part, function, sequence));
}

static bool close_function(struct ts_unit_indexer *indexer, const struct scope *scope)
{
	struct ts_span_vector *spans = &indexer->call_spans;
	size_t count = spans->size - scope->first_call_span;
	/* A call comes after the one that it is in, so the highest item is the innermost. */
	if (!ts_spans_flatten(count ? &spans->data[scope->first_call_span] : NULL, count,
			      &indexer->flat))
		return false;
	ts_encoder_enter(&indexer->encoder, &scope->facts, scope->start);
	for (size_t i = scope->first_part; i < indexer->parts.size; i++)
		if (!add_part(indexer, indexer->parts.data[i], scope))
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
		    (entry.tag == DW_TAG_inlined_subroutine && !open_call(indexer, &entry)) ||
		    (entry.tag == DW_TAG_variable && !add_variable(indexer, &entry)))
			return false;
	}
	if (indexer->walk.damaged)
		indexer->damaged = "entries";
	return close_scopes(indexer, 0);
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
		    !add_piece(indexer, extent, TS_TRUST_CONFIRMED, no_name, body))
			return false;
	}
	return add_piece(indexer, span, TS_TRUST_LINES, no_name, body);
}

/* Assembly, padding, and the code of a unit whose functions are in a file that is missing. */
static bool add_bare_lines(struct ts_unit_indexer *indexer)
{
	const struct ts_span_vector *coverage = &indexer->liveness.coverage;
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
			    !add_lines(indexer, span))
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
	indexer->is_complete = ts_entry_has_addresses(root);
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
	if (!ts_split_id(skeleton, root, &id))
		return NULL;
	uint32_t number = ts_pair_set_find(&context->split_ids, 0, id);
	if (number == TS_NOT_FOUND) {
		indexer->is_complete = false;
		return NULL;
	}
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
	ts_pair_set_deinit(&indexer->unconfirmed);
	ts_pair_set_deinit(&indexer->held);
	indexer->holders.size = 0;
	return ts_damage_absorb(indexer->context->damage, index_unit(indexer, unit));
}
