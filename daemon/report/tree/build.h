/** @file
 * Fills a tree that has been begun, from either kind of source. */
#ifndef TS_TREE_BUILD_H
#define TS_TREE_BUILD_H

#include "daemon/report/sites.h"
#include "daemon/report/tree/timings.h"

struct ts_tree_shape {
	bool lines;	 /* Otherwise frames have no place, so those of one function are one. */
	bool per_thread; /* Each thread has a node under the root. */
};

/** A call weighs 1. Each frame of its site is a node. */
ts_must_check struct ts_error *ts_tree_add_calls(struct ts_tree *tree, const struct ts_trace *trace,
						 const struct ts_sites *sites,
						 struct ts_tree_shape shape);

/** A call weighs its self time. Also fills the empty @p timings. */
ts_must_check struct ts_error *ts_tree_add_xray(struct ts_tree *tree,
						const struct ts_xray_source *source,
						struct ts_tree_shape shape,
						struct ts_timings *timings);

#endif
