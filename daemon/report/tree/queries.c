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
	if (own->address || (own->reason && !tree->is_of_samples))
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

/* The siblings that a search has yet to visit. */
struct search_level {
	struct ts_tree_children rest;
	bool is_under_match;
};

struct ts_error *ts_tree_write_matches(const struct ts_tree_query *query, const char *text)
{
	const struct ts_tree *tree = query->tree;
	ts_cleanup_free bool *matches = calloc(tree->stacks.frames.size + 1, sizeof(*matches));
	ts_cleanup_free struct search_level *levels =
		calloc(TS_MAX_NODE_DEPTH + 1, sizeof(*levels));
	if (!matches || !levels)
		return &ts_enomem;
	for (uint32_t frame = 0; frame < tree->stacks.frames.size; frame++)
		matches[frame] = ts_tree_frame_contains(tree, frame, text);

	uint64_t count = 0, total = 0;
	ts_json_begin_array(query->json, "matches");
	levels[0].rest = ts_tree_children_of(tree, query->node, query->order);
	for (size_t depth = 1; depth;) {
		struct search_level *level = &levels[depth - 1];
		if (!level->rest.count) {
			depth--;
			continue;
		}
		uint32_t node = *level->rest.nodes++;
		level->rest.count--;
		bool is_match = matches[tree->stacks.nodes.data[node].frame];
		if (is_match && is_on_page(query, count++))
			write_node(query, NULL, node);
		if (is_match && !level->is_under_match)
			total += tree->totals[node];
		levels[depth++] =
			(struct search_level){ ts_tree_children_of(tree, node, query->order),
					       is_match || level->is_under_match };
	}
	ts_json_end_array(query->json);
	ts_json_number(query->json, "count", count);
	ts_write_u64_json(query->json, "total", total);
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
