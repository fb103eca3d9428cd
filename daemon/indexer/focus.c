#include "daemon/indexer/focus.h"

#include "daemon/indexer/elf/go.h"

/* In an object file or an overlay, addresses are moved before they are compared. At 0, live code
 * is told from dead by all the other functions. Go's table serves where no unit at all does. */
bool ts_focus_is_possible(const struct ts_symbols *symbols, const struct ts_span_vector *code)
{
	const struct ts_elf *elf = symbols->elf;
	ts_cleanup(ts_go_table_deinit) struct ts_go_table go;
	ts_cleanup_error struct ts_error *err = ts_go_table_open(elf, &go);
	return !err && !go.count && elf->header.e_type != ET_REL && !elf->overlays.size &&
	       !symbols->is_stripped && !ts_spans_find(code, 0);
}

struct ts_error *ts_focus_init(struct ts_focus *focus, struct ts_text addresses,
			       const struct ts_symbols *symbols, size_t unit_count)
{
	size_t count = addresses.size / sizeof(uint64_t);
	ts_cleanup_spans struct ts_span_vector spans = { 0 };
	if (!(focus->fates = calloc(unit_count + 1, 1)) || !ts_span_vector_reserve(&spans, count))
		return &ts_enomem;
	for (size_t i = 0; i < count; i++) {
		uint64_t address;
		memcpy(&address, addresses.data + (i * sizeof(address)), sizeof(address));
		struct ts_span span = { .start = address, .end = address + 1 };
		const struct ts_span *extent = ts_spans_find(&symbols->extents, address);
		if (extent) {
			span.start = symbols->all.data[extent->item].elf.address;
			span.end = extent->end;
		}
		if (span.start < span.end)
			spans.data[spans.size++] = span;
	}
	return ts_spans_flatten(spans.data, spans.size, &focus->spans) ? NULL : &ts_enomem;
}

void ts_focus_deinit(struct ts_focus *focus)
{
	ts_span_vector_deinit(&focus->spans);
	free(focus->fates);
}

static bool is_unsettled(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			 const struct ts_fragment *fragment)
{
	return ts_twins_await_definition(symbols, symbol, fragment->function,
					 fragment->is_assembly) ||
	       ts_twins_await_lines(symbols, symbol, fragment->match_count, fragment->has_calls);
}

bool ts_focus_lacks_twins(const struct ts_focus *focus, const struct ts_symbols *symbols,
			  const struct ts_fragment_vector *fragments)
{
	const struct ts_span_vector *extents = &symbols->extents;
	ts_vector_for_each (fragment, fragments) {
		for (size_t i = ts_spans_search(extents, fragment->start);
		     i < extents->size && extents->data[i].start < fragment->end; i++)
			if (ts_focus_meets(focus, extents->data[i]) &&
			    is_unsettled(symbols, &symbols->all.data[extents->data[i].item],
					 fragment))
				return true;
	}
	return false;
}

/* Symbols refer to one another by position plus 1, and so does @p numbers, in which 0 is dropped.
 */
static void mark(const struct ts_binary_symbol *all, uint32_t number, uint32_t *numbers)
{
	for (; number && !numbers[number]; number = all[number - 1].next_alias) {
		numbers[number] = 1;
		numbers[all[number - 1].file] = all[number - 1].file != 0;
	}
}

struct ts_error *ts_focus_prune(const struct ts_focus *focus, struct ts_symbols *symbols)
{
	struct ts_binary_symbol *all = symbols->all.data;
	struct ts_span_vector *extents = &symbols->extents;
	ts_cleanup_free uint32_t *numbers = calloc(symbols->all.size + 1, sizeof(*numbers));
	if (!numbers)
		return &ts_enomem;
	size_t kept = 0, listed = 0;
	for (size_t i = 0; i < extents->size; i++) {
		if (ts_focus_meets(focus, extents->data[i])) {
			mark(all, extents->data[i].item + 1, numbers);
			extents->data[kept++] = extents->data[i];
		}
	}
	extents->size = kept;
	kept = 0;
	for (size_t i = 0; i < symbols->all.size; i++) {
		if (!numbers[i + 1])
			continue;
		listed += i < symbols->listed_count;
		ts_twins_move(symbols, i, kept);
		all[kept] = all[i];
		numbers[i + 1] = ++kept;
	}
	symbols->all.size = kept;
	symbols->listed_count = listed;
	ts_vector_for_each (symbol, &symbols->all) {
		symbol->file = numbers[symbol->file];
		symbol->next_alias = numbers[symbol->next_alias];
	}
	ts_vector_for_each (extent, extents)
		extent->item = numbers[extent->item + 1] - 1;
	return NULL;
}
