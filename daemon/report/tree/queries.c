#include "daemon/report/tree/queries.h"

#include "daemon/report/frames.h"

static void write_string(const struct ts_tree *tree, const char *key, uint32_t number,
			 struct ts_json *json)
{
	struct ts_text text = ts_string_set_get(&tree->stacks.strings, number);
	if (text.size)
		ts_json_text(json, key, text);
}

void ts_tree_write_frame(const struct ts_tree *tree, uint32_t frame, struct ts_json *json)
{
	const struct ts_stack_frame *own = &tree->stacks.frames.data[frame];
	write_string(tree, "function", own->function, json);
	write_string(tree, "file", own->file, json);
	if (own->line)
		ts_json_number(json, "line", own->line);
	write_string(tree, "module", own->module, json);
	if (own->role == TS_ROLE_THREAD || own->role == TS_ROLE_INLINED)
		ts_json_string(json, "role", own->role == TS_ROLE_THREAD ? "thread" : "inlined");
	if (ts_tree_has_address(tree, own))
		ts_json_hex(json, "address", own->address);
	if (own->reason)
		ts_json_string(json, "reason", ts_reason_name(own->reason));
}

static void write_node(const struct ts_tree_query *query, const char *key, uint32_t number)
{
	const struct ts_tree *tree = query->tree;
	const struct ts_stack_node *node = &tree->stacks.nodes.data[number];
	struct ts_json *json = query->json;
	ts_json_begin_object(json, key);
	ts_json_number(json, "id", number);
	if (number != TS_STACK_ROOT) {
		ts_json_number(json, "parent", node->parent);
		ts_tree_write_frame(tree, node->frame, json);
	}
	ts_json_number(json, "index", ts_tree_index_of(tree, number, query->order));
	ts_json_number(json, "child_count", ts_tree_children_of(tree, number, query->order).count);
	ts_json_number(json, "calls", tree->stacks.calls.data[number]);
	ts_write_u64_json(json, "self", node->self);
	ts_write_u64_json(json, "total", tree->totals[number]);
	if (tree->stacks.identity == TS_BY_NAME)
		ts_write_u64_json(json, "baseline_total",
				  number < tree->baseline.size ? tree->baseline.data[number] : 0);
	ts_json_end_object(json);
}

void ts_tree_write_node(const struct ts_tree_query *query)
{
	write_node(query, "node", query->node);
}

void ts_tree_write_ancestors(const struct ts_tree_query *query)
{
	const struct ts_stack_node *nodes = query->tree->stacks.nodes.data;
	uint32_t path[TS_MAX_NODE_DEPTH];
	size_t count = 0;
	for (uint32_t node = query->node; node != TS_STACK_ROOT; node = nodes[node].parent)
		path[count++] = nodes[node].parent;
	ts_json_begin_array(query->json, "ancestors");
	while (count)
		write_node(query, NULL, path[--count]);
	ts_json_end_array(query->json);
}

static bool is_on_page(const struct ts_tree_query *query, size_t position)
{
	return position >= query->offset && position - query->offset < query->limit;
}

void ts_tree_write_children(const struct ts_tree_query *query)
{
	struct ts_tree_children children =
		ts_tree_children_of(query->tree, query->node, query->order);
	ts_json_begin_array(query->json, "children");
	for (size_t i = query->offset; i < children.count && is_on_page(query, i); i++)
		write_node(query, NULL, children.nodes[i]);
	ts_json_end_array(query->json);
}

struct search {
	const struct ts_tree_query *query;
	const bool *matches; /* By frame. */
	uint64_t count, total;
	uint32_t open; /* The matches on the stack that is being visited. */
	bool has_position;
	uint32_t located;
	uint64_t position;
};

static void visit_for_search(void *context, uint32_t node, bool is_entered)
{
	struct search *search = context;
	const struct ts_tree *tree = search->query->tree;
	if (!search->matches[tree->stacks.nodes.data[node].frame])
		return;
	if (!is_entered) {
		search->open--;
		return;
	}
	if (node == search->located) {
		search->has_position = true;
		search->position = search->count;
	}
	if (is_on_page(search->query, search->count++))
		write_node(search->query, NULL, node);
	search->total += search->open++ ? 0 : tree->totals[node];
}

struct ts_error *ts_tree_write_matches(const struct ts_tree_query *query, const char *text,
				       uint32_t located)
{
	const struct ts_tree *tree = query->tree;
	ts_cleanup_free bool *matches = calloc(tree->stacks.frames.size + 1, sizeof(*matches));
	if (!matches)
		return &ts_enomem;
	for (uint32_t frame = 0; frame < tree->stacks.frames.size; frame++)
		matches[frame] = ts_tree_frame_contains(tree, frame, text);

	struct search search = { .query = query, .matches = matches, .located = located };
	ts_json_begin_array(query->json, "matches");
	ts_tree_walk(tree, query->node, query->order, visit_for_search, &search);
	ts_json_end_array(query->json);
	ts_json_number(query->json, "count", search.count);
	ts_write_u64_json(query->json, "total", search.total);
	if (search.has_position)
		ts_json_number(query->json, "position", search.position);
	return NULL;
}

struct ts_error *ts_tree_write_flame(const struct ts_tree_query *query, uint64_t width,
				     uint32_t depth)
{
	const struct ts_stack_node *nodes = query->tree->stacks.nodes.data,
				   *top = &nodes[query->node];
	const uint64_t *totals = query->tree->totals, total = totals[query->node];
	uint64_t least = (total / width) + (total % width || !total);
	ts_cleanup_free uint32_t *queue = calloc(TS_MAX_FLAME_NODES + 1, sizeof(*queue));
	if (!queue)
		return &ts_enomem;
	size_t end = 0;
	bool truncated = false;
	queue[end++] = query->node;
	ts_json_begin_array(query->json, "nodes");
	for (size_t next = 0; next < end && !truncated; next++) {
		struct ts_tree_children children =
			ts_tree_children_of(query->tree, queue[next], query->order);
		for (size_t i = 0; i < children.count && !truncated; i++) {
			const struct ts_stack_node *child = &nodes[children.nodes[i]];
			if (totals[children.nodes[i]] < least)
				continue;
			truncated = end > TS_MAX_FLAME_NODES ||
				    (uint32_t)(child->depth - top->depth) > depth;
			if (!truncated)
				write_node(query, NULL, queue[end++] = children.nodes[i]);
		}
	}
	ts_json_end_array(query->json);
	ts_json_bool(query->json, "truncated", truncated);
	return NULL;
}
