#include "daemon/indexer/ranges.h"

TS_DEFINE_VECTOR(page_vector, struct ts_format_page)

_Static_assert(TS_REASON_COUNT <= 1 << 5, "a range has 5 bits for its reason");

struct range_table {
	struct ts_thread_writer *writer;
	const struct ts_symbols *symbols;
	enum ts_reason uncovered;
	struct page_vector pages;
	struct ts_u64_vector fences;
	size_t count;
	struct ts_format_range last;
	uint32_t file_symbol, file; /* The latest that was asked for. */
};

static void table_deinit(struct range_table *table)
{
	page_vector_deinit(&table->pages);
	ts_u64_vector_deinit(&table->fences);
}

static bool append(struct range_table *table, uint64_t start, struct ts_format_range range)
{
	size_t position = table->count++ % TS_FORMAT_PAGE_RANGES;
	if (!position) {
		if (!page_vector_reserve(&table->pages, 1) ||
		    !ts_u64_vector_append(&table->fences, start))
			return false;
		table->pages.size++;
	}
	ts_vector_last(&table->pages)->starts[position] = start;
	ts_vector_last(&table->pages)->ranges[position] = table->last = range;
	return true;
}

static uint32_t file_of(struct range_table *table, const struct ts_binary_symbol *symbol)
{
	if (symbol->file && symbol->file != table->file_symbol) {
		table->file_symbol = symbol->file;
		table->file = ts_builder_file(
			table->writer, table->symbols->all.data[symbol->file - 1].elf.name, 0);
	}
	return symbol->file ? table->file : 0;
}

static void note_defined_name(const struct ts_symbols *symbols,
			      const struct ts_binary_symbol *symbol, struct ts_text function,
			      struct ts_format_range *range)
{
	if (!symbol->next_alias && symbol->elf.name.size == function.size)
		return;
	const struct ts_binary_symbol *own =
		ts_twins_match(symbols, symbol, (struct ts_text){ 0 }, function).symbol;
	if (!own)
		own = ts_twins_first_alias(symbols, symbol);
	unsigned steps = 0;
	for (; symbol != own && steps < UINT8_MAX; steps++)
		symbol = &symbols->all.data[symbol->next_alias - 1];
	if (symbol != own)
		return;
	range->defined_alias = steps;
	if (function.size <= UINT16_MAX && ts_text_starts_with(own->elf.name, function))
		range->defined_size = function.size;
}

static struct ts_format_range describe(struct range_table *table, bool is_code,
				       const struct ts_binary_symbol *symbol,
				       const struct ts_fragment *fragment)
{
	struct ts_text function = fragment ? fragment->function : (struct ts_text){ 0 };
	/* A segment of code may hold constants too. */
	if (symbol && symbol->elf.type == STT_OBJECT && table->symbols->elf->lacks_sections)
		is_code = false;
	/* A label does not reach into the next function just because that one lost its symbol. */
	if (symbol && function.size && !symbol->elf.size && symbol->elf.address < fragment->start)
		symbol = NULL;
	/* An ifunc has the address of its resolver, which may have lost its own symbol. */
	if (symbol && function.size && symbol->elf.type == STT_GNU_IFUNC && !symbol->next_alias &&
	    !fragment->is_assembly)
		symbol = NULL;
	bool may_be_a_twins = symbol && fragment &&
			      ts_twins_are_in_doubt(table->symbols, symbol, fragment->match_count,
						    fragment->has_calls);
	if (symbol && fragment)
		symbol = ts_twins_choose(table->symbols, symbol, function, fragment->is_assembly);
	struct ts_format_range range = { .symbol = symbol ? symbol - table->symbols->all.data + 1
							  : 0 };
	range.file = symbol ? file_of(table, symbol) : 0;
	if (!is_code) {
		range.reason = TS_REASON_OUTSIDE_CODE;
	} else if (!symbol && !function.size && !(fragment && fragment->body)) {
		range.reason = table->uncovered;
	} else {
		if (may_be_a_twins) {
			range.omission = TS_OMISSION_FOLDED;
		} else if (fragment) {
			range.body = fragment->body;
			range.omission = fragment->omission;
		}
		range.name = symbol ? symbol->name : ts_builder_name(table->writer, function);
		if (symbol)
			note_defined_name(table->symbols, symbol, function, &range);
	}
	return range;
}

/* Without symbols, the live function at 0 is the longest that runs into no other function. */
static const struct ts_fragment *live_fragment_at_zero(const struct ts_fragment_vector *fragments)
{
	uint64_t room = UINT64_MAX;
	ts_vector_for_each (fragment, fragments)
		if (fragment->trust > TS_TRUST_AT_ZERO && fragment->start < room)
			room = fragment->start;
	const struct ts_fragment *best = NULL;
	ts_vector_for_each (fragment, fragments)
		if (fragment->trust == TS_TRUST_AT_ZERO && fragment->end <= room &&
		    (!best || fragment->end > best->end ||
		     (fragment->end == best->end && fragment->unit < best->unit)))
			best = fragment;
	return best;
}

static bool settle_fragments(const struct ts_fragment_vector *fragments, struct ts_span_vector *ret)
{
	const struct ts_fragment *at_zero = live_fragment_at_zero(fragments);
	ts_cleanup_spans struct ts_span_vector spans = { 0 };
	if (!ts_span_vector_reserve(&spans, fragments->size))
		return false;
	ts_vector_for_each (fragment, fragments)
		if (fragment->trust != TS_TRUST_AT_ZERO || fragment == at_zero)
			spans.data[spans.size++] = (struct ts_span){
				.start = fragment->start,
				.end = fragment->end,
				.item = fragment - fragments->data,
				.rank = ts_fragment_rank(fragment->trust, fragment->unit),
			};
	return ts_spans_flatten(spans.data, spans.size, ret);
}

struct ts_error *ts_ranges_write(struct ts_thread_writer *writer, const struct ts_span_vector *code,
				 const struct ts_symbols *symbols,
				 const struct ts_fragment_vector *fragments,
				 struct ts_format_footer *footer)
{
	ts_cleanup_spans struct ts_span_vector settled = { 0 };
	if (!settle_fragments(fragments, &settled))
		return &ts_enomem;
	ts_cleanup(table_deinit) struct range_table table = {
		.writer = writer,
		.symbols = symbols,
		.uncovered = symbols->names_code || settled.size ? TS_REASON_NOT_COVERED
								 : TS_REASON_NO_SYMBOLS,
	};
	size_t at_code = 0, at_symbol = 0, at_fragment = 0;
	for (uint64_t address = 0, next; address < UINT64_MAX; address = next) {
		next = UINT64_MAX;
		bool is_code = ts_spans_follow(code, &at_code, address, &next);
		const struct ts_span *symbol =
			ts_spans_follow(&symbols->extents, &at_symbol, address, &next);
		const struct ts_span *fragment =
			ts_spans_follow(&settled, &at_fragment, address, &next);
		struct ts_format_range range =
			describe(&table, is_code, symbol ? &symbols->all.data[symbol->item] : NULL,
				 fragment ? &fragments->data[fragment->item] : NULL);
		if ((!table.count || memcmp(&range, &table.last, sizeof(range)) != 0) &&
		    !append(&table, address, range))
			return &ts_enomem;
	}
	do {
		if (!append(&table, UINT64_MAX,
			    (struct ts_format_range){ .reason = TS_REASON_OUTSIDE_CODE }))
			return &ts_enomem;
	} while (table.count % TS_FORMAT_PAGE_RANGES);
	footer->tables[TS_TABLE_PAGES] = ts_index_put_vector(writer->bodies, &table.pages);
	footer->tables[TS_TABLE_FENCES] = ts_index_put_vector(writer->bodies, &table.fences);
	return NULL;
}
