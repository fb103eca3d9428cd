#include "daemon/report/tree/function.h"

#include "daemon/report/frames.h"
#include "daemon/report/tree/queries.h"

/* What a node can be to the function. */
enum relation {
	ITSELF,
	CALLER,
	CALLEE,
	LINE,
	RELATIONS,
};

struct tally {
	uint64_t self, total, calls;
	uint32_t frame;
	uint32_t heaviest; /* The node with the greatest total. */
	uint32_t open;	   /* How often it is on the stack that is being visited. */
};
TS_DEFINE_VECTOR(tally_vector, struct tally)

struct tallies {
	struct ts_string_set keys;
	struct tally_vector all;
};

struct function_walk {
	const struct ts_tree *tree;
	bool *is_wanted; /* By frame. */
	struct tallies tallies[RELATIONS];
	struct ts_buffer key;
	bool failed;
};

static void walk_deinit(struct function_walk *walk)
{
	free(walk->is_wanted);
	for (enum relation relation = 0; relation < RELATIONS; relation++) {
		ts_string_set_deinit(&walk->tallies[relation].keys);
		tally_vector_deinit(&walk->tallies[relation].all);
	}
	ts_buffer_deinit(&walk->key);
}

static struct ts_text module_of(const struct ts_tree *tree, const struct ts_stack_frame *frame)
{
	return ts_text_base_name(ts_string_set_get(&tree->stacks.strings, frame->module));
}

static bool is_wanted(const struct ts_tree *tree, const struct ts_stack_frame *frame,
		      const struct ts_function_query *query)
{
	return frame->role != TS_ROLE_THREAD &&
	       (!query->has_address || frame->address == query->address) &&
	       ts_text_equal(ts_string_set_get(&tree->stacks.strings, frame->function),
			     ts_text_of(query->name)) &&
	       (!query->module || ts_text_equal(module_of(tree, frame), ts_text_of(query->module)));
}

/* Functions are told apart as in the table of top functions, and lines by their place. */
static struct tally *find_tally(struct function_walk *walk, enum relation relation, uint32_t frame)
{
	const struct ts_stack_frame *own = &walk->tree->stacks.frames.data[frame];
	struct ts_buffer *key = &walk->key;
	struct tallies *tallies = &walk->tallies[relation];
	key->size = 0;
	ts_buffer_append(key, &own->function, sizeof(own->function));
	if (relation == LINE) {
		ts_buffer_append(key, &own->file, sizeof(own->file));
		ts_buffer_append(key, &own->line, sizeof(own->line));
	} else if (relation != ITSELF) {
		ts_buffer_append(key, &own->address, sizeof(own->address));
		ts_buffer_text(key, module_of(walk->tree, own));
	}
	uint32_t number = ts_string_set_add(&tallies->keys, ts_buffer_view(key));
	walk->failed |= key->failed || !tally_vector_ensure(&tallies->all, number,
							    (struct tally){ .frame = frame });
	return walk->failed ? NULL : &tallies->all.data[number];
}

static void count(struct function_walk *walk, enum relation relation, uint32_t frame, uint32_t node,
		  bool is_entered)
{
	const struct ts_tree *tree = walk->tree;
	struct tally *tally = find_tally(walk, relation, frame);
	if (!tally)
		return;
	if (!is_entered) {
		tally->open--;
		return;
	}
	tally->self += tree->stacks.nodes.data[node].self;
	tally->calls += tree->stacks.calls.data[node];
	tally->total += tally->open++ ? 0 : tree->totals[node];
	if (!tally->heaviest || tree->totals[node] > tree->totals[tally->heaviest]) {
		tally->heaviest = node;
		tally->frame = frame;
	}
}

static void visit(void *context, uint32_t node, bool is_entered)
{
	struct function_walk *walk = context;
	const struct ts_stack_table *stacks = &walk->tree->stacks;
	const struct ts_stack_node *own = &stacks->nodes.data[node];
	uint32_t caller = stacks->nodes.data[own->parent].frame;
	bool has_caller =
		own->parent != TS_STACK_ROOT && stacks->frames.data[caller].role != TS_ROLE_THREAD;
	if (has_caller && walk->is_wanted[caller])
		count(walk, CALLEE, own->frame, node, is_entered);
	if (!walk->is_wanted[own->frame])
		return;
	count(walk, ITSELF, own->frame, node, is_entered);
	if (has_caller)
		count(walk, CALLER, caller, node, is_entered);
	if (stacks->frames.data[own->frame].line)
		count(walk, LINE, own->frame, node, is_entered);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;
	int order = TS_COMPARE(b->total, a->total);
	return order ? order : TS_COMPARE(a->frame, b->frame);
}

static void write_tally(const struct ts_tree *tree, const char *key, const struct tally *tally,
			struct ts_json *json)
{
	ts_json_begin_object(json, key);
	ts_tree_write_frame(tree, tally->frame, json);
	ts_json_number(json, "node", tally->heaviest);
	ts_json_number(json, "calls", tally->calls);
	ts_write_u64_json(json, "self", tally->self);
	ts_write_u64_json(json, "total", tally->total);
	ts_json_end_object(json);
}

static void write_list(const struct ts_tree *tree, const char *key, struct tally_vector *tallies,
		       size_t limit, struct ts_json *json)
{
	ts_vector_sort(tallies, heaviest_first);
	ts_json_begin_object(json, key);
	ts_json_number(json, "count", tallies->size);
	ts_json_begin_array(json, "rows");
	for (size_t i = 0; i < tallies->size && i < limit; i++)
		write_tally(tree, NULL, &tallies->data[i], json);
	ts_json_end_array(json);
	ts_json_end_object(json);
}

struct ts_error *ts_tree_write_function(const struct ts_tree *tree,
					const struct ts_function_query *query, struct ts_json *json)
{
	const struct ts_stack_frame_vector *frames = &tree->stacks.frames;
	ts_cleanup(walk_deinit) struct function_walk walk = {
		.tree = tree, .is_wanted = calloc(frames->size + 1, sizeof(bool))
	};
	if (!walk.is_wanted)
		return &ts_enomem;
	for (size_t i = 0; i < frames->size; i++)
		walk.is_wanted[i] = is_wanted(tree, &frames->data[i], query);
	ts_tree_walk(tree, TS_STACK_ROOT, TS_TREE_BY_TOTAL, visit, &walk);
	if (walk.failed)
		return &ts_enomem;
	if (walk.tallies[ITSELF].all.size)
		write_tally(tree, "function", walk.tallies[ITSELF].all.data, json);
	write_list(tree, "callers", &walk.tallies[CALLER].all, query->limit, json);
	write_list(tree, "callees", &walk.tallies[CALLEE].all, query->limit, json);
	write_list(tree, "lines", &walk.tallies[LINE].all, query->limit, json);
	return NULL;
}
