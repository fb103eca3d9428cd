#include "daemon/report/order/pages.h"

static uint64_t last_byte(const struct ts_extent *function)
{
	return function->address + function->size - 1;
}

struct ts_page_use ts_page_use_of(const struct ts_functions *functions,
				  const struct ts_u32_vector *set, uint32_t page_size)
{
	struct ts_page_use use = { .functions = set->size };
	uint64_t next_page = 0, next_byte = 0; /* All before them are counted. */
	ts_vector_for_each (number, set) {
		const struct ts_extent *function = &functions->all.data[*number];
		if (last_byte(function) < next_byte)
			continue;
		uint64_t start = function->address > next_byte ? function->address : next_byte;
		next_byte = function->address + ts_function_footprint(functions, *number);
		use.bytes += next_byte - start;
		uint64_t first_page = start / page_size > next_page ? start / page_size : next_page;
		next_page = last_byte(function) / page_size + 1;
		use.pages += next_page - first_page;
	}
	use.least_pages = use.bytes / page_size + (use.bytes % page_size != 0);
	if (use.least_pages >
	    use.pages) /* The last padding may reach into a page that is not used. */
		use.least_pages = use.pages;
	return use;
}

bool ts_find_outliers(const struct ts_functions *functions, const struct ts_u32_vector *set,
		      uint32_t page_size, uint64_t page_count, struct ts_u32_vector *outliers)
{
	const struct ts_extent *all = functions->all.data;
	size_t best_first = 0, best_end = 0;
	uint64_t bytes = 0, best_bytes = 0;
	for (size_t first = 0, end = 1; end <= set->size; end++) {
		const struct ts_extent *last = &all[set->data[end - 1]];
		bytes += last->size;
		while (first < end &&
		       last_byte(last) / page_size - all[set->data[first]].address / page_size >=
			       page_count)
			bytes -= all[set->data[first++]].size;
		if (bytes > best_bytes) {
			best_bytes = bytes;
			best_first = first;
			best_end = end;
		}
	}
	for (size_t i = 0; i < set->size; i++)
		if ((i < best_first || i >= best_end) &&
		    !ts_u32_vector_append(outliers, set->data[i]))
			return false;
	return true;
}
