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
	struct ts_stack_table stacks; /* TS_BY_FIELDS, or with a baseline TS_BY_NAME. */
	bool is_of_samples;	      /* Its frames without a name have no address. */
	/* By node. */
	uint64_t *totals;
	/** The baseline's self, and once the tree is finished, its total. Later nodes have none. */
	struct ts_u64_vector baseline;
	uint32_t *first_child; /* A position in `children`. The next node's is their end. */
	uint32_t *children[TS_TREE_ORDERS];
};

void ts_tree_deinit(struct ts_tree *tree);

/** Before `stacks` is filled, add those of the trace that it is to be compared with. */
ts_must_check struct ts_error *ts_tree_add_baseline(struct ts_tree *tree,
						    const struct ts_report *report);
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

typedef void ts_node_visitor(void *context, uint32_t node, bool is_entered);
/** Visit each node below @p top twice, before and after those below it. */
void ts_tree_walk(const struct ts_tree *tree, uint32_t top, enum ts_tree_order order,
		  ts_node_visitor *visit, void *context);

static inline bool ts_tree_has_address(const struct ts_tree *tree,
				       const struct ts_stack_frame *frame)
{
	return frame->address || (frame->reason && !tree->is_of_samples);
}

/** Whether the frame's function or file contains @p text, in either case of ASCII. One without a
 * name has its address instead, or else its module's base name. */
bool ts_tree_frame_contains(const struct ts_tree *tree, uint32_t frame, const char *text);
size_t ts_tree_bytes(const struct ts_tree *tree);

#endif
