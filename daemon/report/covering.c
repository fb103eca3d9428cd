#include "daemon/report/covering.h"

#include <elf.h>

static int compare(const void *left, const void *right)
{
	const struct ts_covering_symbol *a = left, *b = right;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	size_t shared = a->name.size < b->name.size ? a->name.size : b->name.size;
	int order = memcmp(a->name.data, b->name.data, shared);
	return order ? order : (a->name.size > shared) - (b->name.size > shared);
}

/* Counted from 1: @p position itself, or the nearest symbol around it, that covers the address. */
static size_t find_outward(const struct ts_covering *table, size_t position, uint64_t address)
{
	while (position &&
	       address - table->data[position - 1].start >= table->data[position - 1].size)
		position = table->data[position - 1].outer_plus_one;
	return position;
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
	struct ts_covering_symbol entry = { symbol->address, symbol->size, symbol->name.linkage,
					    0 };
	return ts_covering_append(table, entry) ? NULL : &ts_enomem;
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
	if (table->size)
		qsort(table->data, table->size, sizeof(*table->data), compare);
	for (size_t i = 0; i < table->size; i++)
		table->data[i].outer_plus_one = find_outward(table, i, table->data[i].start);
	return NULL;
}

const struct ts_covering_symbol *ts_covering_find(const struct ts_covering *table, uint64_t address,
						  size_t *count_ret)
{
	size_t end = 0;
	for (size_t limit = table->size; end < limit;) {
		size_t middle = end + (limit - end) / 2;
		if (table->data[middle].start <= address)
			end = middle + 1;
		else
			limit = middle;
	}
	*count_ret = 0;
	if (!(end = find_outward(table, end, address)))
		return NULL;
	size_t first = end - 1;
	uint64_t start = table->data[first].start;
	while (first && table->data[first - 1].start == start)
		first--;
	while (end < table->size && table->data[end].start == start)
		end++;
	*count_ret = end - first;
	return &table->data[first];
}
