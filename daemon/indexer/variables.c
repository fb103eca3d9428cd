#include "daemon/indexer/variables.h"

TS_DEFINE_VECTOR(format_variable_vector, struct ts_format_variable)

/* At one address, that of the first unit comes first. */
static int compare(const void *left, const void *right)
{
	const struct ts_variable *a = left, *b = right;
	if (a->address != b->address)
		return TS_COMPARE(a->address, b->address);
	return a->unit != b->unit ? TS_COMPARE(a->unit, b->unit) : TS_COMPARE(a->line, b->line);
}

struct ts_error *ts_variables_write(struct ts_index_stream *stream,
				    struct ts_variable_vector *variables,
				    struct ts_format_footer *footer)
{
	ts_vector_sort(variables, compare);
	ts_cleanup(format_variable_vector_deinit) struct format_variable_vector entries = { 0 };
	ts_vector_for_each (variable, variables) {
		struct ts_format_variable entry = { variable->address, variable->file,
						    variable->line };
		if ((!entries.size || ts_vector_last(&entries)->address != entry.address) &&
		    !format_variable_vector_append(&entries, entry))
			return &ts_enomem;
	}
	footer->tables[TS_TABLE_VARIABLES] = ts_index_put_vector(stream, &entries);
	return NULL;
}
