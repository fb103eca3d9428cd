/** @file
 * Orders the functions of a profile: hot code together, and callees after their callers.
 *
 * This is call-chain clustering (Ottoni and Maher, CGO 2017). From the hottest function down, each
 * one's cluster is appended to that of its most frequent caller. The clusters then stand by their
 * samples per byte. The result does not depend on the binary's present layout. */
#ifndef TS_ORDER_CLUSTERS_H
#define TS_ORDER_CLUSTERS_H

#include "daemon/report/order/functions.h"

struct ts_call_arc {
	uint32_t caller, callee;
	double weight;
};
TS_DEFINE_VECTOR(ts_call_arc_vector, struct ts_call_arc)

/** Where samples end, and who called that function. A zeroed one with a `target` is empty. */
struct ts_call_graph {
	const struct ts_functions *target;
	double *weights; /* By function, once there is a sample. */
	struct ts_call_arc_vector arcs;
	struct ts_pair_set arc_numbers;
};

void ts_call_graph_deinit(struct ts_call_graph *graph);

/** Add samples that end in @p function. @p caller may be TS_NOT_FOUND. */
ts_must_check struct ts_error *ts_call_graph_add(struct ts_call_graph *graph, uint32_t caller,
						 uint32_t function, uint64_t weight);

/** Put the functions with samples, and the callers that go with them, at the front of @p order,
 * which has all of them. The others keep their sequence. */
ts_must_check struct ts_error *ts_put_hot_code_first(const struct ts_call_graph *graph,
						     struct ts_u32_vector *order);

#endif
