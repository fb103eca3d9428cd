/** @file
 * One function over all the stacks of a finished tree. A stack counts once in each figure, however
 * often it recurses. */
#ifndef TS_TREE_FUNCTION_H
#define TS_TREE_FUNCTION_H

#include "common/json_writer.h"
#include "daemon/report/tree/tree.h"

struct ts_function_query {
	const char *name;
	const char *module; /* A base name. NULL: any. */
	uint64_t address;   /* With `has_address`, of one without a name. */
	bool has_address;
	size_t limit; /* Of each list. */
};

/** The members `function`, `callers`, `callees` and `lines`. */
ts_must_check struct ts_error *ts_tree_write_function(const struct ts_tree *tree,
						      const struct ts_function_query *query,
						      struct ts_json *json);

#endif
