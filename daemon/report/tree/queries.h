/** @file
 * Bounded parts of a finished tree, as members of the object that is open in `json`. */
#ifndef TS_TREE_QUERIES_H
#define TS_TREE_QUERIES_H

#include "common/json_writer.h"
#include "daemon/report/tree/tree.h"

enum {
	TS_MAX_FLAME_NODES = 10000
};

struct ts_tree_query {
	const struct ts_tree *tree;
	struct ts_json *json;
	enum ts_tree_order order;
	uint32_t node; /* It must be in the tree. */
	size_t offset, limit;
};

/** `function`, and as far as they apply `file`, `line`, `module`, `role`, `address`, `reason`. */
void ts_tree_write_frame(const struct ts_tree *tree, uint32_t frame, struct ts_json *json);

/** `node`. */
void ts_tree_write_node(const struct ts_tree_query *query);
/** `ancestors`, from the root down. */
void ts_tree_write_ancestors(const struct ts_tree_query *query);
/** `children`: one page of them. */
void ts_tree_write_children(const struct ts_tree_query *query);

/** `count`, `total` and one page of `matches`: the nodes below `node` whose frame contains @p text,
 * in the order of a tree that is all open. If the node @p located is one of them, its `position`
 * too. */
ts_must_check struct ts_error *ts_tree_write_matches(const struct ts_tree_query *query,
						     const char *text, uint32_t located);

/** `nodes` and `truncated`: level by level, those below `node` that have at least 1 / @p width of
 * its total, down to @p depth levels. */
ts_must_check struct ts_error *ts_tree_write_flame(const struct ts_tree_query *query,
						   uint64_t width, uint32_t depth);

#endif
