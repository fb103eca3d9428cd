#include "daemon/report/tree/inversion.h"

#include "common/cancel.h"

/* A stack that is being copied outwards. */
struct cursor {
	uint32_t stack, next; /* Nodes of the old tree: its innermost, and the one to be copied. */
	uint32_t copy;
};
TS_DEFINE_VECTOR(cursor_vector, struct cursor)

struct inversion {
	struct ts_tree *tree;
	struct ts_stack_node_vector nodes;
	struct ts_u64_vector calls, baseline;
	struct cursor_vector cursors;
};

static void inversion_deinit(struct inversion *old)
{
	ts_stack_table_end(&old->tree->stacks);
	ts_stack_node_vector_deinit(&old->nodes);
	ts_u64_vector_deinit(&old->calls);
	ts_u64_vector_deinit(&old->baseline);
	cursor_vector_deinit(&old->cursors);
}

static uint64_t baseline_of(const struct inversion *old, uint32_t node)
{
	return node < old->baseline.size ? old->baseline.data[node] : 0;
}

static bool is_thread(const struct inversion *old, uint32_t node)
{
	return node != TS_STACK_ROOT &&
	       old->tree->stacks.frames.data[old->nodes.data[node].frame].role == TS_ROLE_THREAD;
}

static struct ts_error *copy_frame(struct inversion *old, struct cursor *cursor, uint32_t node)
{
	return ts_stack_table_push(&old->tree->stacks, old->nodes.data[node].frame,
				   old->calls.data[cursor->stack], &cursor->copy);
}

static struct ts_error *start_cursors(struct inversion *old)
{
	ts_cleanup_free uint32_t *tops = calloc(old->nodes.size, sizeof(*tops));
	struct ts_error *err = tops ? NULL : &ts_enomem;
	for (uint32_t i = 1; i < old->nodes.size && !err; i++) {
		const struct ts_stack_node *node = &old->nodes.data[i];
		tops[i] = node->parent == TS_STACK_ROOT ? i : tops[node->parent];
		if (!node->self && !baseline_of(old, i))
			continue;
		struct cursor cursor = { i, i, TS_STACK_ROOT };
		if (is_thread(old, tops[i]))
			err = copy_frame(old, &cursor, tops[i]);
		if (!err && !cursor_vector_append(&old->cursors, cursor))
			err = &ts_enomem;
	}
	return err;
}

static struct ts_error *end_stack(struct inversion *old, const struct cursor *cursor)
{
	struct ts_u64_vector *baseline = &old->tree->baseline;
	old->tree->stacks.nodes.data[cursor->copy].self += old->nodes.data[cursor->stack].self;
	if (!old->baseline.size)
		return NULL;
	while (baseline->size <= cursor->copy)
		if (!ts_u64_vector_append(baseline, 0))
			return &ts_enomem;
	baseline->data[cursor->copy] += baseline_of(old, cursor->stack);
	return NULL;
}

/* One more frame of each stack, so the totals are exact down to any level at which it stops. */
static struct ts_error *copy_level(struct inversion *old, bool is_last, bool *is_cut)
{
	struct ts_error *err = ts_cancel_check();
	size_t kept = 0;
	for (size_t i = 0; i < old->cursors.size && !err; i++) {
		struct cursor cursor = old->cursors.data[i];
		bool has_ended = cursor.next == TS_STACK_ROOT || is_thread(old, cursor.next);
		if (has_ended || is_last) {
			*is_cut |= !has_ended;
			err = end_stack(old, &cursor);
			continue;
		}
		err = copy_frame(old, &cursor, cursor.next);
		cursor.next = old->nodes.data[cursor.next].parent;
		old->cursors.data[kept++] = cursor;
	}
	old->cursors.size = kept;
	return err;
}

struct ts_error *ts_tree_invert(struct ts_tree *tree, struct ts_warnings *warnings)
{
	struct ts_stack_table *stacks = &tree->stacks;
	ts_cleanup(inversion_deinit) struct inversion old = {
		tree, stacks->nodes, stacks->calls, tree->baseline, { 0 }
	};
	stacks->nodes = (struct ts_stack_node_vector){ 0 };
	stacks->calls = tree->baseline = (struct ts_u64_vector){ 0 };
	struct ts_error *err;
	if ((err = ts_stack_table_add_root(stacks)) || (err = start_cursors(&old)))
		return err;
	bool is_cut = false;
	size_t levels = 0;
	for (; old.cursors.size && !err; levels++)
		err = copy_level(&old, stacks->nodes.size > TS_MAX_INVERTED_NODES, &is_cut);
	if (is_cut)
		ts_warn(warnings,
			"the inverted tree is too large to hold whole, so it has only the %zu "
			"innermost frames of each stack; choose a thread or a time for the rest",
			levels - 1);
	return err;
}
