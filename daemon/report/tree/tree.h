/** @file
 * The calls of a trace, merged: one node for each distinct stack of frames. It borrows nothing from
 * the trace or its binaries, so it can outlive the job that made it. A zeroed one is empty. */
#ifndef TS_TREE_H
#define TS_TREE_H

#include "common/hash.h"
#include "daemon/index/frame.h"

enum {
	TS_TREE_ROOT = 0, /* Stands for the whole trace, and has no frame. */
	TS_MAX_TREE_NODES = 10000000,
	/** A deeper call becomes a sibling of the one at this depth. */
	TS_MAX_TREE_DEPTH = 5000,
};

enum ts_tree_role {
	TS_TREE_CALL,
	TS_TREE_INLINED,
	TS_TREE_THREAD,
};

/** Texts are numbers in the tree's `strings`. It has no padding, as its bytes are its identity. */
struct ts_tree_frame {
	uint64_t address; /* Only of one with a reason. */
	uint32_t function, file, module, line;
	uint32_t role;	 /* An enum ts_tree_role. */
	uint32_t reason; /* An enum ts_reason. */
};
TS_DEFINE_VECTOR(ts_tree_frame_vector, struct ts_tree_frame)

struct ts_tree_node {
	uint64_t calls;
	uint64_t self, total; /* In calls, or for a timed trace in ticks. */
	uint32_t parent, frame, depth;
	uint32_t first_child; /* A position in `children`. The next node's is their end. */
};
TS_DEFINE_VECTOR(ts_tree_node_vector, struct ts_tree_node)

enum ts_tree_order {
	TS_TREE_BY_TOTAL,
	TS_TREE_BY_FIRST_CALL,
	TS_TREE_ORDERS,
};

/** Grants the memory that a tree grows into. */
struct ts_tree_budget {
	/** Ask to hold @p bytes in all. An error ends the building. */
	struct ts_error *(*claim)(void *context, uint64_t bytes);
	void *context;
	uint64_t spent, claimed;
};

/** The most that a member of a struct ts_pair_set takes, which is while its table doubles. */
#define TS_PAIR_PEAK_BYTES (4 * sizeof(struct ts_pair_slot))

struct ts_tree {
	/** In order of first appearance, so the same input gives the same numbers anywhere. */
	struct ts_tree_node_vector nodes;
	struct ts_tree_frame_vector frames;
	struct ts_string_set strings;
	uint32_t *children[TS_TREE_ORDERS];
	bool is_cut; /* At TS_MAX_TREE_DEPTH. */

	/* Until it is finished. */
	struct ts_tree_budget budget;
	struct ts_pair_set node_numbers;
	struct ts_string_set frame_numbers;
};

/** Add the root to an empty tree. */
ts_must_check struct ts_error *ts_tree_begin(struct ts_tree *tree, struct ts_tree_budget budget);
void ts_tree_deinit(struct ts_tree *tree);

/** Count @p bytes against the budget. The functions below do so for what they add. */
ts_must_check struct ts_error *ts_tree_spend(struct ts_tree *tree, uint64_t bytes);

/** The number of a frame. @p traits gives its address, role and reason. */
ts_must_check struct ts_error *ts_tree_add_frame(struct ts_tree *tree, const struct ts_frame *frame,
						 struct ts_text module, struct ts_tree_frame traits,
						 uint32_t *ret);
/** Count a call of @p frame from the node @p parent, and give the call's node. */
ts_must_check struct ts_error *ts_tree_push(struct ts_tree *tree, uint32_t parent, uint32_t frame,
					    uint32_t *ret);
/** The same for a node under the root that stands for a thread. */
ts_must_check struct ts_error *ts_tree_push_thread(struct ts_tree *tree, struct ts_text label,
						   uint32_t *ret);
/** Sum up the nodes' `self` and order their children. Nothing can be added afterwards. */
ts_must_check struct ts_error *ts_tree_finish(struct ts_tree *tree);

/* The rest is for a finished tree. */

struct ts_tree_children {
	const uint32_t *nodes;
	uint32_t count;
};

struct ts_tree_children ts_tree_children_of(const struct ts_tree *tree, uint32_t node,
					    enum ts_tree_order order);
/** A node's position among its siblings. */
uint32_t ts_tree_index_of(const struct ts_tree *tree, uint32_t node, enum ts_tree_order order);
/** Whether the frame's function or file contains @p text, in either case of ASCII. */
bool ts_tree_frame_contains(const struct ts_tree *tree, uint32_t frame, const char *text);
size_t ts_tree_bytes(const struct ts_tree *tree);

#endif
