#include "daemon/compat/covering.h"

#include <elf.h>

static int compare(const void *left, const void *right)
{
	const struct ts_covering_symbol *a = left, *b = right;
	return a->start != b->start ? TS_COMPARE(a->start, b->start)
				    : ts_text_compare(a->name, b->name);
}

void ts_covering_deinit(struct ts_covering *table)
{
	ts_covering_symbol_vector_deinit(&table->symbols);
	ts_extents_deinit(&table->extents);
}

static struct ts_error *add_if_code(struct ts_covering *table, const struct ts_index *index,
				    const struct ts_symbol *symbol)
{
	if (!symbol->size || !symbol->section || !symbol->name.linkage.size ||
	    symbol->type == STT_GNU_IFUNC)
		return NULL;
	struct ts_section section;
	struct ts_error *err = ts_index_section(index, symbol->section, &section);
	if (err || !(section.flags & SHF_EXECINSTR))
		return err;
	struct ts_covering_symbol entry = { symbol->address, symbol->size, symbol->name.linkage };
	return ts_covering_symbol_vector_append(&table->symbols, entry) ? NULL : &ts_enomem;
}

struct ts_error *ts_covering_load(struct ts_covering *table, const struct ts_index *index)
{
	for (size_t i = 0; i < ts_index_info(index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err;
		if ((err = ts_index_symbol(index, i, &symbol)) ||
		    (err = add_if_code(table, index, &symbol)))
			return err;
	}
	struct ts_covering_symbol *symbols = table->symbols.data;
	ts_vector_sort(&table->symbols, compare);
	for (size_t first = 0, end = 0; first < table->symbols.size; first = end) {
		uint64_t size = 0;
		for (; end < table->symbols.size && symbols[end].start == symbols[first].start;
		     end++)
			size = symbols[end].size > size ? symbols[end].size : size;
		if (!ts_extents_add(&table->extents, symbols[first].start, size, first))
			return &ts_enomem;
	}
	return NULL;
}

const struct ts_covering_symbol *ts_covering_find(const struct ts_covering *table, uint64_t address,
						  size_t *count_ret)
{
	*count_ret = 0;
	uint32_t number = ts_extents_find(&table->extents, address);
	if (number == TS_NOT_FOUND)
		return NULL;
	const struct ts_extent *extent = &table->extents.data[number];
	size_t end = number + 1 < table->extents.size ? extent[1].name : table->symbols.size;
	*count_ret = end - extent->name;
	return &table->symbols.data[extent->name];
}
