/** @file
 * Where the variables at fixed addresses are declared. */
#ifndef TS_INDEXER_VARIABLES_H
#define TS_INDEXER_VARIABLES_H

#include "common/vector.h"
#include "daemon/index/writer.h"

struct ts_variable {
	uint64_t address;
	uint32_t file, line; /* The file is numbered as in the index. */
	uint32_t unit;
};

TS_DEFINE_VECTOR(ts_variable_vector, struct ts_variable)

/** Write their table, with one variable an address, and enter it in @p footer. It sorts them. */
ts_must_check struct ts_error *ts_variables_write(struct ts_index_stream *stream,
						  struct ts_variable_vector *variables,
						  struct ts_format_footer *footer);

#endif
