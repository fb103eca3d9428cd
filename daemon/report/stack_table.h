/** @file
 * The distinct stacks of a trace of any form, each with its weight. Every report that merges stacks
 * is made from it. It borrows nothing once it is filled, so it can outlive its job. */
#ifndef TS_STACK_TABLE_H
#define TS_STACK_TABLE_H

#include "daemon/report/report.h"

enum {
	TS_STACK_ROOT = 0, /* The empty stack, which has no frame. */
	TS_MAX_STACKS = 20000000,
	/** A deeper stack keeps this many frames, then `...`, and then its innermost. Folded text
	 * grows with the square of the depth, and exceptions caught in a loop add to it without
	 * end. */
	TS_MAX_STACK_DEPTH = 5000,
	TS_MAX_NODE_DEPTH = TS_MAX_STACK_DEPTH + 3, /* With those two, and a thread. */
};

/** What tells frames apart. */
enum ts_frame_identity {
	/* With these, a frame's number is one in `frames`. */
	TS_BY_FIELDS,
	TS_BY_ADDRESS, /* Has all fields, so that each address is a frame of its own. */
	TS_BY_NAME, /* Has what holds in another build: a function, or else a module's base name. */
	/* With these, it is that of its label in `strings`. */
	TS_BY_LABEL,
	TS_BY_LABEL_AND_MODULE, /* The module's base name follows a zero byte. */
	TS_BY_FOLDED_LABEL,	/* Has no `;`, which that format cannot escape. */
};

enum ts_frame_role {
	TS_ROLE_CALL,
	TS_ROLE_INLINED,
	TS_ROLE_THREAD,
	TS_ROLE_ELLIPSIS,
};

/** Texts are numbers in `strings`. It has no padding, as its bytes are its identity. */
struct ts_stack_frame {
	uint64_t address; /* With TS_BY_FIELDS, only of one without a function. */
	uint32_t function, file, module, line;
	uint32_t linkage, column, module_number; /* Only with TS_BY_ADDRESS. */
	uint16_t role;				 /* An enum ts_frame_role. */
	uint16_t reason;			 /* An enum ts_reason. */
};
TS_DEFINE_VECTOR(ts_stack_frame_vector, struct ts_stack_frame)

/** A stack: one frame on top of another stack, which has a lower number. */
struct ts_stack_node {
	uint64_t self;
	uint64_t parent : 25, frame : 26, depth : 13; /* Packed, as there are millions. */
};
TS_DEFINE_VECTOR(ts_stack_node_vector, struct ts_stack_node)

/** The most that a member of a struct ts_pair_set takes, which is while its table doubles. */
#define TS_PAIR_PEAK_BYTES (4 * sizeof(struct ts_pair_slot))

/** Set `identity`, and perhaps the next three, and zero the rest. */
struct ts_stack_table {
	enum ts_frame_identity identity;
	bool merges_clones; /* A profile's labels lose suffixes such as `.isra.0`. */
	/** Ask to hold @p bytes in all. An error ends the filling. */
	struct ts_error *(*claim)(void *context, uint64_t bytes);
	void *claim_context;

	/** In order of first appearance, so the same input gives the same numbers anywhere. */
	struct ts_stack_node_vector nodes;
	struct ts_u64_vector calls; /* With `frames`: how often each node was entered. */
	struct ts_stack_frame_vector frames;
	struct ts_string_set strings;
	uint64_t total; /* Of all weights, so no sum of some overflows. */

	/* While it is filled. */
	const struct ts_report *report;
	uint64_t spent, claimed;
	uint32_t max_depth, ellipsis;
	struct ts_pair_set node_numbers;
	struct ts_string_set frame_numbers;
	struct ts_u32_vector roots; /* By thread: the node under its outermost frames. */
	/** Frames by timed function; or of a log's backtrace; or of each site, outermost first. */
	struct ts_u32_vector input_frames;
	struct ts_u32_vector site_starts; /* In `input_frames`, and then their end. */
	struct ts_buffer label;
};

void ts_stack_table_deinit(struct ts_stack_table *table);

/** Add the stacks of the report's input, as its `value`, `depth`, `lines` and `per_thread` say.
 * Timed calls weigh their self time. */
ts_must_check struct ts_error *ts_stack_table_fill(struct ts_stack_table *table,
						   const struct ts_report *report);

/** The same, but another input may follow, whose stacks merge with these. */
ts_must_check struct ts_error *ts_stack_table_add(struct ts_stack_table *table,
						  const struct ts_report *report);

/* The same in steps, for a caller who walks the timed calls itself. A call's mark is its node. */
ts_must_check struct ts_error *ts_stack_table_begin(struct ts_stack_table *table,
						    const struct ts_report *report);
ts_must_check struct ts_error *ts_stack_table_enter(void *context,
						    const struct ts_timed_call *call);
ts_must_check struct ts_error *ts_stack_table_exit(void *context, const struct ts_timed_call *call);
void ts_stack_table_end(struct ts_stack_table *table);

/* For a caller who has taken `nodes` and `calls` away, to make others of the same frames. */
ts_must_check struct ts_error *ts_stack_table_add_root(struct ts_stack_table *table);
/** Go from @p node to the stack that has @p frame on top of it, and count @p calls there. */
ts_must_check struct ts_error *ts_stack_table_push(struct ts_stack_table *table, uint32_t frame,
						   uint64_t calls, uint32_t *node);

/** Count @p bytes of the caller's own in what the table claims. */
ts_must_check struct ts_error *ts_stack_table_spend(struct ts_stack_table *table, uint64_t bytes);

#endif
