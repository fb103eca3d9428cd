/** @file
 * Turns the stacks of a tree over, so that each begins with its innermost frame. */
#ifndef TS_TREE_INVERSION_H
#define TS_TREE_INVERSION_H

#include "daemon/report/tree/tree.h"

enum {
	/** Inverted stacks share few frames. The level that passes this many nodes is the last. */
	TS_MAX_INVERTED_NODES = 2000000
};

/** Call it between the filling of `stacks` and ts_tree_finish(). Threads stay on top. A node's
 * `calls` are then those of the innermost function. */
ts_must_check struct ts_error *ts_tree_invert(struct ts_tree *tree, struct ts_warnings *warnings);

#endif
