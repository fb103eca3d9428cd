/** @file
 * Folded stacks, the input of flame-graph tools: a tree of distinct stacks of names, each with a
 * weight. A zeroed one is empty. */
#ifndef TS_FOLDED_H
#define TS_FOLDED_H

#include "common/hash.h"
#include "common/stream.h"
#include "daemon/index/frame.h"

enum {
	TS_MAX_FOLDED_STACKS = 20000000
};

struct ts_folded_stack {
	uint32_t parent; /* TS_NOT_FOUND for a root. */
	uint32_t name;
	uint64_t weight; /* The caller's to add to. */
};
TS_DEFINE_VECTOR(ts_folded_stack_vector, struct ts_folded_stack)

struct ts_folded {
	struct ts_folded_stack_vector stacks;
	struct ts_pair_set numbers;
	struct ts_string_set names;
};

void ts_folded_deinit(struct ts_folded *folded);

/** The number of a name. The format cannot escape `;`, so each becomes `:`. */
ts_must_check struct ts_error *ts_folded_name(struct ts_folded *folded, struct ts_text name,
					      uint32_t *ret);
/** The same for a frame, with its place if @p lines. @p scratch is overwritten. */
ts_must_check struct ts_error *ts_folded_frame_name(struct ts_folded *folded,
						    const struct ts_frame *frame, bool lines,
						    struct ts_buffer *scratch, uint32_t *ret);
/** The number of the stack that has @p name on top of @p parent. */
ts_must_check struct ts_error *ts_folded_push(struct ts_folded *folded, uint32_t parent,
					      uint32_t name, uint32_t *ret);
/** Write the stacks that have weight, in order of first appearance. */
ts_must_check struct ts_error *ts_folded_write(const struct ts_folded *folded,
					       struct ts_stream *out);

#endif
