/** @file
 * A table of stacks as a tree to browse: each node with its total, and its children in order. */
#ifndef TS_TREE_H
#define TS_TREE_H

#include "daemon/report/stack_table.h"

enum ts_tree_order {
	TS_TREE_BY_TOTAL,
	TS_TREE_BY_FIRST_CALL,
	TS_TREE_ORDERS,
};

/** A zeroed one is empty. */
struct ts_tree {
	struct ts_stack_table stacks; /* TS_BY_FIELDS. */
	bool is_of_samples;	      /* Its frames without a name have no address. */
	/* By node. */
	uint64_t *totals;
	uint32_t *first_child; /* A position in `children`. The next node's is their end. */
	uint32_t *children[TS_TREE_ORDERS];
};

void ts_tree_deinit(struct ts_tree *tree);

/** Once `stacks` is filled, make the rest. */
ts_must_check struct ts_error *ts_tree_finish(struct ts_tree *tree);

struct ts_tree_children {
	const uint32_t *nodes;
	uint32_t count;
};

struct ts_tree_children ts_tree_children_of(const struct ts_tree *tree, uint32_t node,
					    enum ts_tree_order order);
/** A node's position among its siblings. */
uint32_t ts_tree_index_of(const struct ts_tree *tree, uint32_t node, enum ts_tree_order order);
/** Whether the frame's function or file contains @p text, in either case of ASCII. */
bool ts_tree_frame_contains(const struct ts_tree *tree, uint32_t frame, const char *text);
size_t ts_tree_bytes(const struct ts_tree *tree);

#endif
