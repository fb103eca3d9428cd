#include "daemon/report/order/clusters.h"

enum {
	/* Beyond the reach of the instruction TLB, nearness gains nothing. */
	MAX_CLUSTER_BYTES = 1 << 20,
	/* A callee stays away from a caller that would thin its samples out by more than this. */
	MAX_DILUTION = 8,
	/* And from one that makes less than one in so many of its calls. */
	RARE_CALLER = 10,
};

struct member {
	uint32_t function, name;
	uint32_t caller; /* The most frequent one, as a position among the members. */
	double own_weight, call_weight;
	uint32_t leader, next; /* `leader` leads to the first of its cluster. */
	/* Of the cluster that it is the first of. */
	uint32_t last;
	double weight, bytes;
};

void ts_call_graph_deinit(struct ts_call_graph *graph)
{
	free(graph->weights);
	ts_call_arc_vector_deinit(&graph->arcs);
	ts_pair_set_deinit(&graph->arc_numbers);
}

struct ts_error *ts_call_graph_add(struct ts_call_graph *graph, uint32_t caller, uint32_t function,
				   uint64_t weight)
{
	if (!graph->weights && !(graph->weights = calloc(graph->target->all.size, sizeof(double))))
		return &ts_enomem;
	graph->weights[function] += (double)weight;
	if (caller == TS_NOT_FOUND || caller == function)
		return NULL;
	uint32_t arc = ts_pair_set_add(&graph->arc_numbers, caller, function);
	if (arc == TS_NOT_FOUND ||
	    (arc == graph->arcs.size &&
	     !ts_call_arc_vector_append(&graph->arcs, (struct ts_call_arc){ caller, function, 0 })))
		return &ts_enomem;
	graph->arcs.data[arc].weight += (double)weight;
	return NULL;
}

static int hottest_first(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	return a->own_weight != b->own_weight ? TS_COMPARE(b->own_weight, a->own_weight)
					      : TS_COMPARE(a->name, b->name);
}

static bool find_callers(const struct ts_call_graph *graph, struct member *members, size_t count)
{
	ts_cleanup_free uint32_t *positions = calloc(graph->target->all.size, sizeof(*positions));
	if (!positions)
		return false;
	for (uint32_t i = 0; i < count; i++)
		positions[members[i].function] = members[i].leader = members[i].last = i;
	ts_vector_for_each (arc, &graph->arcs) {
		struct member *callee = &members[positions[arc->callee]];
		uint32_t caller = positions[arc->caller];
		if (arc->weight > callee->call_weight ||
		    (arc->weight == callee->call_weight && caller < callee->caller)) {
			callee->caller = caller;
			callee->call_weight = arc->weight;
		}
	}
	return true;
}

static uint32_t leader_of(struct member *members, uint32_t member)
{
	while (members[member].leader != member)
		member = members[member].leader = members[members[member].leader].leader;
	return member;
}

static void join_caller(struct member *members, uint32_t position)
{
	struct member *own = &members[position];
	if (own->caller == TS_NOT_FOUND || RARE_CALLER * own->call_weight < own->own_weight)
		return;
	uint32_t leader = leader_of(members, own->caller);
	struct member *host = &members[leader];
	double weight = host->weight + own->weight, bytes = host->bytes + own->bytes;
	if (leader == position || bytes > MAX_CLUSTER_BYTES ||
	    MAX_DILUTION * weight / bytes < host->weight / host->bytes)
		return;
	own->leader = leader;
	members[host->last].next = position;
	host->last = own->last;
	host->weight = weight;
	host->bytes = bytes;
}

static int densest_first(const void *left, const void *right, void *context)
{
	const struct member *members = context;
	const struct member *a = &members[*(const uint32_t *)left],
			    *b = &members[*(const uint32_t *)right];
	int order = TS_COMPARE(b->weight / b->bytes, a->weight / a->bytes);
	return order ? order : TS_COMPARE(a->name, b->name);
}

struct ts_error *ts_put_hot_code_first(const struct ts_call_graph *graph,
				       struct ts_u32_vector *order)
{
	if (!graph->weights)
		return NULL;
	size_t count = order->size, leader_count = 0;
	ts_cleanup_free struct member *members = calloc(count, sizeof(*members));
	ts_cleanup_free uint32_t *leaders = calloc(count, sizeof(*leaders));
	if (!members || !leaders)
		return &ts_enomem;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t function = order->data[i];
		uint64_t bytes = ts_function_footprint(graph->target, function);
		double weight = graph->weights[function];
		members[i] = (struct member){
			.function = function,
			.name = weight > 0 ? graph->target->all.data[function].name : i,
			.caller = TS_NOT_FOUND,
			.own_weight = weight,
			.next = TS_NOT_FOUND,
			.weight = weight,
			.bytes = bytes ? (double)bytes : 1,
		};
	}
	qsort(members, count, sizeof(*members), hottest_first);
	if (!find_callers(graph, members, count))
		return &ts_enomem;
	for (uint32_t i = 0; i < count; i++)
		join_caller(members, i);
	for (uint32_t i = 0; i < count; i++)
		if (members[i].leader == i)
			leaders[leader_count++] = i;
	qsort_r(leaders, leader_count, sizeof(*leaders), densest_first, members);
	order->size = 0;
	for (size_t i = 0; i < leader_count; i++)
		for (uint32_t at = leaders[i]; at != TS_NOT_FOUND; at = members[at].next)
			order->data[order->size++] = members[at].function;
	return NULL;
}
