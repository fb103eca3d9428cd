#include "daemon/report/tree/tree.h"

#include <inttypes.h>
#include <stdio.h>

void ts_tree_deinit(struct ts_tree *tree)
{
	ts_stack_table_deinit(&tree->stacks);
	free(tree->totals);
	ts_u64_vector_deinit(&tree->baseline);
	free(tree->first_child);
	for (size_t order = 0; order < TS_TREE_ORDERS; order++)
		free(tree->children[order]);
}

struct ts_error *ts_tree_add_baseline(struct ts_tree *tree, const struct ts_report *report)
{
	struct ts_stack_table *stacks = &tree->stacks;
	stacks->identity = TS_BY_NAME;
	struct ts_error *err;
	if ((err = ts_stack_table_add(stacks, report)) ||
	    (err = ts_stack_table_spend(stacks, stacks->nodes.size * sizeof(uint64_t))))
		return err;
	for (size_t i = 0; i < stacks->nodes.size; i++) {
		if (!ts_u64_vector_append(&tree->baseline, stacks->nodes.data[i].self))
			return &ts_enomem;
		stacks->nodes.data[i].self = stacks->calls.data[i] = 0;
	}
	stacks->total = 0;
	return NULL;
}

static bool comes_before(const struct ts_tree *tree, uint32_t a, uint32_t b,
			 enum ts_tree_order order)
{
	if (order == TS_TREE_BY_TOTAL && tree->totals[a] != tree->totals[b])
		return tree->totals[a] > tree->totals[b];
	return a < b;
}

static int heaviest_first(const void *a, const void *b, void *tree)
{
	return comes_before(tree, *(const uint32_t *)a, *(const uint32_t *)b, TS_TREE_BY_TOTAL) ? -1
												: 1;
}

struct ts_error *ts_tree_finish(struct ts_tree *tree)
{
	const struct ts_stack_node *nodes = tree->stacks.nodes.data;
	size_t count = tree->stacks.nodes.size;
	uint64_t *totals = tree->totals = calloc(count, sizeof(*totals));
	uint32_t *first = tree->first_child = calloc(count + 1, sizeof(*first));
	uint32_t *by_call = tree->children[TS_TREE_BY_FIRST_CALL] = calloc(count, sizeof(*by_call));
	uint32_t *by_total = tree->children[TS_TREE_BY_TOTAL] = calloc(count, sizeof(*by_total));
	if (!totals || !first || !by_call || !by_total)
		return &ts_enomem;

	/* A child has a higher number than its parent, so one pass from the end sums all. `first`
	 * counts each node's children, then marks their end, and at last their start. */
	for (size_t i = count - 1; i > TS_STACK_ROOT; i--) {
		totals[i] += nodes[i].self;
		totals[nodes[i].parent] += totals[i];
		first[nodes[i].parent]++;
		if (i < tree->baseline.size)
			tree->baseline.data[nodes[i].parent] += tree->baseline.data[i];
	}
	for (size_t i = 1; i <= count; i++)
		first[i] += first[i - 1];
	for (uint32_t i = count - 1; i > TS_STACK_ROOT; i--)
		by_call[--first[nodes[i].parent]] = i;
	memcpy(by_total, by_call, count * sizeof(*by_total));
	for (size_t i = 0; i < count; i++)
		if (first[i + 1] - first[i] > 1)
			qsort_r(by_total + first[i], first[i + 1] - first[i], sizeof(*by_total),
				heaviest_first, tree);
	return NULL;
}

struct ts_tree_children ts_tree_children_of(const struct ts_tree *tree, uint32_t node,
					    enum ts_tree_order order)
{
	const uint32_t *first = &tree->first_child[node];
	return (struct ts_tree_children){ tree->children[order] + first[0], first[1] - first[0] };
}

uint32_t ts_tree_index_of(const struct ts_tree *tree, uint32_t node, enum ts_tree_order order)
{
	if (node == TS_STACK_ROOT)
		return 0;
	struct ts_tree_children siblings =
		ts_tree_children_of(tree, tree->stacks.nodes.data[node].parent, order);
	return ts_partition_point(i, siblings.count,
				  comes_before(tree, siblings.nodes[i], node, order));
}

void ts_tree_walk(const struct ts_tree *tree, uint32_t top, enum ts_tree_order order,
		  ts_node_visitor *visit, void *context)
{
	uint32_t next[TS_MAX_NODE_DEPTH + 1]; /* By level: a position in `children`. */
	uint32_t node = top, level = 0;
	next[0] = tree->first_child[top];
	for (;;) {
		if (next[level] < tree->first_child[node + 1]) {
			node = tree->children[order][next[level]++];
			next[++level] = tree->first_child[node];
			visit(context, node, true);
		} else if (level) {
			visit(context, node, false);
			node = tree->stacks.nodes.data[node].parent;
			level--;
		} else {
			return;
		}
	}
}

bool ts_tree_frame_contains(const struct ts_tree *tree, uint32_t frame, const char *text)
{
	const struct ts_stack_frame *own = &tree->stacks.frames.data[frame];
	const struct ts_string_set *strings = &tree->stacks.strings;
	const char *function = ts_string_set_get(strings, own->function).data;
	if (strcasestr(function, text) ||
	    strcasestr(ts_string_set_get(strings, own->file).data, text))
		return true;
	if (ts_tree_has_address(tree, own)) {
		char address[sizeof("0x") + (2 * sizeof(own->address))];
		snprintf(address, sizeof(address), "0x%" PRIx64, own->address);
		return strcasestr(address, text);
	}
	return strcmp(function, "??") == 0 &&
	       strcasestr(ts_text_base_name(ts_string_set_get(strings, own->module)).data, text);
}

size_t ts_tree_bytes(const struct ts_tree *tree)
{
	const size_t string_overhead = (2 * sizeof(struct ts_pair_slot)) + sizeof(uint64_t);
	return (tree->stacks.nodes.size * (sizeof(struct ts_stack_node) + (2 * sizeof(uint64_t)) +
					   ((1 + TS_TREE_ORDERS) * sizeof(uint32_t)))) +
	       (tree->baseline.size * sizeof(uint64_t)) +
	       (tree->stacks.frames.size * sizeof(struct ts_stack_frame)) +
	       tree->stacks.strings.bytes.size +
	       (ts_string_set_size(&tree->stacks.strings) * string_overhead);
}
