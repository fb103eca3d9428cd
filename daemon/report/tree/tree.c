#include "daemon/report/tree/tree.h"

#include "daemon/report/frames.h"
#include "daemon/report/xray/figures.h"

enum {
	CLAIM_STEP = 64 << 10
};

struct ts_error *ts_tree_begin(struct ts_tree *tree, struct ts_tree_budget budget)
{
	tree->budget = budget;
	struct ts_tree_node root = { .parent = TS_NOT_FOUND, .frame = TS_NOT_FOUND };
	if (ts_pair_set_add(&tree->node_numbers, root.parent, root.frame) == TS_NOT_FOUND ||
	    !ts_tree_node_vector_append(&tree->nodes, root))
		return &ts_enomem;
	return NULL;
}

void ts_tree_deinit(struct ts_tree *tree)
{
	ts_tree_node_vector_deinit(&tree->nodes);
	ts_tree_frame_vector_deinit(&tree->frames);
	ts_string_set_deinit(&tree->strings);
	for (size_t order = 0; order < TS_TREE_ORDERS; order++)
		free(ts_steal(tree->children[order]));
	ts_pair_set_deinit(&tree->node_numbers);
	ts_string_set_deinit(&tree->frame_numbers);
}

struct ts_error *ts_tree_spend(struct ts_tree *tree, uint64_t bytes)
{
	struct ts_tree_budget *budget = &tree->budget;
	if ((budget->spent += bytes) <= budget->claimed)
		return NULL;
	budget->claimed = budget->spent + CLAIM_STEP;
	return budget->claim(budget->context, budget->claimed);
}

static size_t peak_bytes(const struct ts_string_set *set)
{
	return set->bytes.size +
	       (ts_string_set_size(set) * (TS_PAIR_PEAK_BYTES + sizeof(uint64_t)));
}

struct ts_error *ts_tree_add_frame(struct ts_tree *tree, const struct ts_frame *frame,
				   struct ts_text module, struct ts_tree_frame traits,
				   uint32_t *ret)
{
	size_t before = peak_bytes(&tree->strings) + peak_bytes(&tree->frame_numbers);
	traits.function =
		ts_string_set_add(&tree->strings, ts_or_unknown(frame->function.demangled));
	traits.file = ts_string_set_add(&tree->strings, frame->file);
	traits.module = ts_string_set_add(&tree->strings, module);
	traits.line = frame->line;
	if (traits.function == TS_NOT_FOUND || traits.file == TS_NOT_FOUND ||
	    traits.module == TS_NOT_FOUND)
		return &ts_enomem;
	*ret = ts_string_set_add(&tree->frame_numbers,
				 (struct ts_text){ (const char *)&traits, sizeof(traits) });
	if (*ret < tree->frames.size)
		return NULL;
	if (*ret == TS_NOT_FOUND || !ts_tree_frame_vector_append(&tree->frames, traits))
		return &ts_enomem;
	size_t after = peak_bytes(&tree->strings) + peak_bytes(&tree->frame_numbers);
	return ts_tree_spend(tree, sizeof(traits) + after - before);
}

struct ts_error *ts_tree_push(struct ts_tree *tree, uint32_t parent, uint32_t frame, uint32_t *ret)
{
	if (tree->nodes.data[parent].depth == TS_MAX_TREE_DEPTH) {
		parent = tree->nodes.data[parent].parent;
		tree->is_cut = true;
	}
	*ret = ts_pair_set_add(&tree->node_numbers, parent, frame);
	if (*ret < tree->nodes.size) {
		tree->nodes.data[*ret].calls++;
		return NULL;
	}
	if (*ret == TS_MAX_TREE_NODES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the trace has more than %d distinct stacks; split it",
				       TS_MAX_TREE_NODES);
	struct ts_tree_node node = {
		.calls = 1,
		.parent = parent,
		.frame = frame,
		.depth = tree->nodes.data[parent].depth + 1,
	};
	if (*ret == TS_NOT_FOUND || !ts_tree_node_vector_append(&tree->nodes, node))
		return &ts_enomem;
	/* The lists of children are made once the numbers have gone, and take less. */
	return ts_tree_spend(tree, sizeof(node) + TS_PAIR_PEAK_BYTES);
}

struct ts_error *ts_tree_push_thread(struct ts_tree *tree, struct ts_text label, uint32_t *ret)
{
	uint32_t frame;
	struct ts_error *err = ts_tree_add_frame(
		tree, &(struct ts_frame){ .function = { label, label } }, TS_TEXT(""),
		(struct ts_tree_frame){ .role = TS_TREE_THREAD }, &frame);
	return err ? err : ts_tree_push(tree, TS_TREE_ROOT, frame, ret);
}

static bool comes_before(const struct ts_tree *tree, uint32_t a, uint32_t b,
			 enum ts_tree_order order)
{
	const struct ts_tree_node *nodes = tree->nodes.data;
	if (order == TS_TREE_BY_TOTAL && nodes[a].total != nodes[b].total)
		return nodes[a].total > nodes[b].total;
	return a < b;
}

static int heaviest_first(const void *a, const void *b, void *tree)
{
	return comes_before(tree, *(const uint32_t *)a, *(const uint32_t *)b, TS_TREE_BY_TOTAL) ? -1
												: 1;
}

/* A child has a higher number than its parent, so one pass from the end sums all. For now,
 * `first_child` counts the children. */
static struct ts_error *sum_up(struct ts_tree *tree)
{
	struct ts_error *err = NULL;
	for (size_t i = tree->nodes.size; i-- && !err;) {
		struct ts_tree_node *node = &tree->nodes.data[i];
		if ((err = ts_xray_add_ticks(&node->total, node->self)) || i == TS_TREE_ROOT)
			break;
		tree->nodes.data[node->parent].first_child++;
		err = ts_xray_add_ticks(&tree->nodes.data[node->parent].total, node->total);
	}
	return err;
}

struct ts_error *ts_tree_finish(struct ts_tree *tree)
{
	tree->budget = (struct ts_tree_budget){ 0 };
	ts_pair_set_deinit(&tree->node_numbers);
	ts_string_set_deinit(&tree->frame_numbers);
	struct ts_error *err = sum_up(tree);
	if (err)
		return err;
	size_t count = tree->nodes.size;
	uint32_t *by_call = tree->children[TS_TREE_BY_FIRST_CALL] = calloc(count, sizeof(*by_call));
	uint32_t *by_total = tree->children[TS_TREE_BY_TOTAL] = calloc(count, sizeof(*by_total));
	if (!by_call || !by_total)
		return &ts_enomem;

	struct ts_tree_node *nodes = tree->nodes.data;
	for (size_t i = 1; i < count; i++)
		nodes[i].first_child += nodes[i - 1].first_child;
	for (uint32_t i = count - 1; i > TS_TREE_ROOT; i--)
		by_call[--nodes[nodes[i].parent].first_child] = i;
	memcpy(by_total, by_call, count * sizeof(*by_total));
	for (uint32_t i = 0; i < count; i++) {
		uint32_t siblings = ts_tree_children_of(tree, i, TS_TREE_BY_TOTAL).count;
		if (siblings > 1)
			qsort_r(by_total + nodes[i].first_child, siblings, sizeof(*by_total),
				heaviest_first, tree);
	}
	return NULL;
}

struct ts_tree_children ts_tree_children_of(const struct ts_tree *tree, uint32_t node,
					    enum ts_tree_order order)
{
	uint32_t first = tree->nodes.data[node].first_child;
	uint32_t end = node + 1 < tree->nodes.size ? tree->nodes.data[node + 1].first_child : node;
	return (struct ts_tree_children){ tree->children[order] + first, end - first };
}

uint32_t ts_tree_index_of(const struct ts_tree *tree, uint32_t node, enum ts_tree_order order)
{
	if (node == TS_TREE_ROOT)
		return 0;
	struct ts_tree_children siblings =
		ts_tree_children_of(tree, tree->nodes.data[node].parent, order);
	return ts_partition_point(i, siblings.count,
				  comes_before(tree, siblings.nodes[i], node, order));
}

bool ts_tree_frame_contains(const struct ts_tree *tree, uint32_t frame, const char *text)
{
	const struct ts_tree_frame *own = &tree->frames.data[frame];
	return strcasestr(ts_string_set_get(&tree->strings, own->function).data, text) ||
	       strcasestr(ts_string_set_get(&tree->strings, own->file).data, text);
}

size_t ts_tree_bytes(const struct ts_tree *tree)
{
	const size_t string_overhead = (2 * sizeof(struct ts_pair_slot)) + sizeof(uint64_t);
	return (tree->nodes.size *
		(sizeof(struct ts_tree_node) + (TS_TREE_ORDERS * sizeof(uint32_t)))) +
	       (tree->frames.size * sizeof(struct ts_tree_frame)) + tree->strings.bytes.size +
	       (ts_string_set_size(&tree->strings) * string_overhead);
}
