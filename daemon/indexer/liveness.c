#include "daemon/indexer/liveness.h"

void ts_liveness_deinit(struct ts_liveness *liveness)
{
	ts_span_vector_deinit(&liveness->sequences);
	ts_span_vector_deinit(&liveness->coverage);
	ts_span_vector_deinit(&liveness->scratch);
	ts_u32_vector_deinit(&liveness->best);
}

bool ts_liveness_in_code(const struct ts_liveness *liveness, struct ts_span span)
{
	const struct ts_span *code = ts_spans_find(liveness->code, span.start);
	return code && span.end <= code->end && span.end - span.start <= UINT32_MAX;
}

bool ts_liveness_begin(struct ts_liveness *liveness)
{
	const struct ts_line_sequence_vector *all = &liveness->lines->sequences;
	struct ts_span_vector *kept = &liveness->sequences, *scratch = &liveness->scratch;
	kept->size = scratch->size = liveness->best.size = 0;
	liveness->shadow = 0;
	if (!ts_span_vector_reserve(kept, all->size) ||
	    !ts_span_vector_reserve(scratch, all->size) ||
	    !ts_u32_vector_reserve(&liveness->best, all->size))
		return false;
	for (size_t i = 0; i < all->size; i++) {
		/* Of two that overlap, the first is believed, unless it is at 0. */
		struct ts_span span = { all->data[i].start, all->data[i].end, i,
					.rank = all->data[i].start ? UINT32_MAX - i : 0 };
		if (!span.start && span.end > liveness->shadow)
			liveness->shadow = span.end;
		if (ts_liveness_in_code(liveness, span))
			kept->data[kept->size++] = span;
	}
	if (!ts_spans_sort(kept->data, kept->size))
		return false;
	memcpy(scratch->data, kept->data, kept->size * sizeof(*kept->data));
	return ts_spans_flatten(scratch->data, kept->size, &liveness->coverage);
}

static bool judge_at_zero(const struct ts_liveness *liveness, struct ts_span span,
			  struct ts_text name, enum ts_trust *ret)
{
	const struct ts_symbols *symbols = liveness->symbols;
	const struct ts_binary_symbol *symbol = ts_symbols_find(symbols, 0);
	if (!symbol) {
		*ret = TS_TRUST_AT_ZERO;
		return !symbols->extents.size || symbols->extents.data[0].start >= span.end;
	}
	*ret = TS_TRUST_CONFIRMED;
	symbol = ts_twins_match(symbols, symbol, (struct ts_text){ 0 }, name).symbol;
	return symbol && (!symbol->elf.size || symbol->elf.size == span.end);
}

bool ts_liveness_verify(const struct ts_liveness *liveness, struct ts_span span,
			struct ts_text name, enum ts_trust *ret)
{
	if (!span.start)
		return judge_at_zero(liveness, span, name, ret);
	const struct ts_binary_symbol *symbol = ts_symbols_find(liveness->symbols, span.start);
	bool starts = symbol && symbol->elf.address == span.start;
	bool fits = starts && symbol->elf.size == span.end - span.start;
	bool suspect = span.start < liveness->shadow;
	*ret = fits ? TS_TRUST_SIZED : TS_TRUST_FUNCTION;
	if (fits && !suspect)
		return true;
	if (starts &&
	    ts_twins_match(liveness->symbols, symbol, (struct ts_text){ 0 }, name).symbol) {
		*ret = fits ? TS_TRUST_SIZED : TS_TRUST_CONFIRMED;
		return true;
	}
	if (!suspect)
		return true;
	/* The address may be an offset in a discarded section. Then the unit has no lines there,
	 * or the function starts in the middle of another. */
	const struct ts_span *lines = ts_spans_find(&liveness->coverage, span.start);
	if (!lines || span.end > lines->end || (symbol && symbol->elf.size && !starts))
		return false;
	return liveness->lines->sequences.data[lines->item].start || fits || !symbol;
}

/* How closely after the declaration of `function` the nearest row in `span` comes. */
static uint32_t distance(const struct ts_line_table *lines, const struct ts_line_sequence *sequence,
			 struct ts_span span, const struct ts_dwarf_declaration *function)
{
	const struct ts_line_row *end = ts_line_table_search(lines, sequence, span.end);
	uint32_t least = INT32_MAX;
	for (const struct ts_line_row *row = ts_line_table_search(lines, sequence, span.start);
	     function->line && row < end; row++)
		if ((!function->file || row->file == function->file) &&
		    row->line >= function->line && row->line - function->line < least)
			least = row->line - function->line;
	return least;
}

/* How badly a sequence suits a function. One that opens on the line of the declaration is best.
 * Next counts what is inlined at its start, since a function that is all one call may have no row
 * of its own. */
static uint64_t mismatch(const struct ts_line_table *lines, const struct ts_span *candidate,
			 struct ts_span span, const struct ts_dwarf_declaration *function,
			 const struct ts_dwarf_declaration *callee)
{
	const struct ts_line_sequence *sequence = &lines->sequences.data[candidate->item];
	struct ts_span first_byte = { .start = span.start, .end = span.start + 1 };
	if (candidate->end < span.end)
		return UINT64_MAX;
	bool opens_elsewhere = distance(lines, sequence, first_byte, function) != 0;
	return (uint64_t)opens_elsewhere << 63 |
	       (uint64_t)distance(lines, sequence, first_byte, callee) << 32 |
	       distance(lines, sequence, span, function) << 1 | (candidate->end != span.end);
}

void ts_liveness_find_own(struct ts_liveness *liveness, struct ts_span span,
			  struct ts_dwarf_reader *names, uint64_t function, uint64_t call)
{
	struct ts_u32_vector *best = &liveness->best;
	best->size = 0;
	const struct ts_span *covering = ts_spans_find(&liveness->coverage, span.start);
	if (!covering)
		return;
	uint64_t start = liveness->lines->sequences.data[covering->item].start;
	const struct ts_span *sorted = liveness->sequences.data;
	size_t first = ts_partition_point(i, liveness->sequences.size, sorted[i].start < start);
	if (first + 1 == liveness->sequences.size || sorted[first + 1].start != start)
		return;
	struct ts_dwarf_declaration outer = ts_dwarf_names_declaration(names, function);
	struct ts_dwarf_declaration inner = { 0 };
	if (call)
		inner = ts_dwarf_names_declaration(names, call);
	uint64_t least = UINT64_MAX - 1;
	for (size_t i = first; i < liveness->sequences.size && sorted[i].start == start; i++) {
		uint64_t score = mismatch(liveness->lines, &sorted[i], span, &outer, &inner);
		if (score < least) {
			least = score;
			best->size = 0;
		}
		if (score == least)
			best->data[best->size++] = sorted[i].item;
	}
}

uint32_t ts_liveness_distance(const struct ts_liveness *liveness, uint32_t position,
			      struct ts_span span, struct ts_dwarf_reader *names, uint64_t entry)
{
	struct ts_dwarf_declaration declaration = ts_dwarf_names_declaration(names, entry);
	return distance(liveness->lines, &liveness->lines->sequences.data[position], span,
			&declaration);
}

const struct ts_line_row *ts_liveness_opening(const struct ts_liveness *liveness, uint64_t address)
{
	const struct ts_span *covering = ts_spans_find(&liveness->coverage, address);
	if (!covering)
		return NULL;
	const struct ts_line_table *lines = liveness->lines;
	const struct ts_line_sequence *sequence = &lines->sequences.data[covering->item];
	const struct ts_line_row *first = ts_line_table_search(lines, sequence, address);
	const struct ts_line_row *last = ts_line_table_search(lines, sequence, address + 1) - 1;
	/* LLVM gives a function with no prologue no such row. GCC may end the function before with
	 * one at this address, but returns to the opening line for a prologue. */
	if (first > last || !first->line || first->ends_prologue)
		return NULL;
	return sequence->start == address ||
			       (first->file == last->file && first->line == last->line)
		       ? first
		       : NULL;
}

bool ts_liveness_stands_alone(const struct ts_liveness *liveness, uint32_t position,
			      bool unit_has_functions)
{
	const struct ts_line_sequence *sequence = &liveness->lines->sequences.data[position];
	if (sequence->start)
		return true;
	/* Assembly may start at 0. It is believed if it has no rival and ends where a symbol may.
	 */
	const struct ts_span_vector *all = &liveness->sequences;
	if (unit_has_functions || (all->size > 1 && !all->data[1].start))
		return false;
	const struct ts_binary_symbol *first = ts_symbols_find(liveness->symbols, 0);
	const struct ts_binary_symbol *last = ts_symbols_find(liveness->symbols, sequence->end - 1);
	return first && first->elf.type != STT_OBJECT &&
	       (!last || !last->elf.size || last->elf.address + last->elf.size == sequence->end);
}
