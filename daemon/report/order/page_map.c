#include "daemon/report/order/page_map.h"

#include <sys/param.h>

struct cell {
	uint64_t pages, bytes, functions;
	uint64_t largest_share; /* In bytes. */
	uint32_t largest;	/* The function that has it. */
};

struct map {
	const struct ts_functions *functions;
	uint64_t page_size, first_page, pages_per_cell;
	size_t cell_count;
	struct cell *cells;
	uint64_t next_page, next_byte; /* All before them are counted. */
};

/* Functions come by rising address. One that lies inside another counts with that. */
static void place(struct map *map, uint32_t function, uint64_t address)
{
	uint64_t last = address + map->functions->all.data[function].size - 1;
	uint64_t start = address > map->next_byte ? address : map->next_byte;
	while (start <= last) {
		uint64_t page = start / map->page_size;
		uint64_t number = (page - map->first_page) / map->pages_per_cell;
		uint64_t end_page = MIN(map->first_page + ((number + 1) * map->pages_per_cell),
					(last / map->page_size) + 1);
		uint64_t bytes = MIN((end_page * map->page_size) - 1, last) - start + 1;
		/* Padding can take the new layout past the old one's end. */
		struct cell *cell = &map->cells[MIN(number, map->cell_count - 1)];
		cell->pages += end_page - MAX(page, map->next_page);
		cell->bytes += bytes;
		cell->functions++;
		if (bytes > cell->largest_share) {
			cell->largest_share = bytes;
			cell->largest = function;
		}
		map->next_page = end_page;
		if (__builtin_add_overflow(start, bytes, &start))
			return;
		map->next_byte = start;
	}
}

/* Leaves the map empty. */
static void write_map(struct map *map, const char *key, struct ts_json *json)
{
	uint64_t pages = 0;
	ts_json_begin_object(json, key);
	ts_json_begin_array(json, "cells");
	for (size_t i = 0; i < map->cell_count; i++) {
		struct cell cell = map->cells[i];
		map->cells[i] = (struct cell){ 0 };
		if (!cell.functions)
			continue;
		pages += cell.pages;
		ts_json_begin_object(json, NULL);
		ts_json_number(json, "cell", i);
		ts_json_number(json, "pages", cell.pages);
		ts_json_number(json, "bytes", cell.bytes);
		ts_json_number(json, "functions", cell.functions);
		ts_json_text(json, "largest",
			     ts_first_name(map->functions, cell.largest)->name.demangled);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
	ts_json_number(json, "pages", pages);
	ts_json_end_object(json);
	map->next_page = map->next_byte = 0;
}

struct ts_error *ts_write_page_maps(const struct ts_functions *functions,
				    const struct ts_u32_vector *order, uint32_t page_size,
				    size_t max_cells, struct ts_json *json)
{
	const struct ts_extents *all = &functions->all;
	uint64_t start = all->size ? all->data[0].address : 0, last = start, bytes = 0;
	ts_vector_for_each (function, all)
		if (function->address + function->size - 1 > last)
			last = function->address + function->size - 1;
	uint64_t pages = (last / page_size) - (start / page_size) + 1;
	struct map map = { .functions = functions,
			   .page_size = page_size,
			   .first_page = start / page_size,
			   .pages_per_cell = ((pages - 1) / max_cells) + 1 };
	map.cell_count = ((pages - 1) / map.pages_per_cell) + 1;
	ts_cleanup_free struct cell *cells = map.cells = calloc(map.cell_count, sizeof(*cells));
	ts_cleanup_free bool *has_run = calloc(all->size + 1, sizeof(*has_run));
	if (!cells || !has_run)
		return &ts_enomem;
	ts_vector_for_each (function, order) {
		has_run[*function] = true;
		bytes += all->data[*function].size;
	}

	ts_json_number(json, "page_size", page_size);
	ts_json_hex(json, "start", map.first_page * page_size);
	ts_json_number(json, "code_pages", pages);
	ts_json_number(json, "code_functions", all->size);
	ts_json_number(json, "cell_count", map.cell_count);
	ts_json_number(json, "pages_per_cell", map.pages_per_cell);
	ts_json_number(json, "functions", order->size);
	ts_json_number(json, "bytes", bytes);
	for (uint32_t i = 0; i < all->size; i++)
		if (has_run[i])
			place(&map, i, all->data[i].address);
	write_map(&map, "before", json);
	ts_vector_for_each (function, order) {
		place(&map, *function, start);
		start += ts_function_footprint(functions, *function);
	}
	write_map(&map, "after", json);
	return NULL;
}
