/** @file
 * Joins the lines of a stretch of code with the calls that were inlined there, into a body of the
 * index. Only the names and paths that some address needs are looked up. */
#ifndef TS_INDEXER_ENCODER_H
#define TS_INDEXER_ENCODER_H

#include "daemon/index/body.h"
#include "daemon/indexer/builder.h"
#include "daemon/indexer/files.h"
#include "daemon/indexer/spans.h"
#include "daemon/indexer/split_check.h"

enum {
	TS_MAX_INLINE_DEPTH = 1024
};

/** The first instruction of a function or a call. One in several stretches names none. */
struct ts_code_start {
	bool is_known;
	uint64_t address;
};

struct ts_inlined_call {
	struct ts_code_start start;
	uint64_t entry, origin; /* The offset of its entry, and the reference to its function. */
	uint32_t origin_form;	/* 0 if it has none. */
	uint32_t parent;	/* The position of the call that it is in, plus 1; or 0. */
	uint32_t depth;
	uint32_t file, line, column, discriminator;
	uint32_t body, number; /* The last body that it was added to, and as what. */
	uint32_t checked;      /* As in its callee, once it was added. */
};

TS_DEFINE_VECTOR(ts_inlined_call_vector, struct ts_inlined_call)

struct ts_callee {
	uint32_t name, short_name, file, line;
	uint32_t checked; /* Its number in `check`, or 0. */
};

TS_DEFINE_VECTOR(ts_callee_vector, struct ts_callee)

/** The functions of inlined calls, by the reference to their abstract origin. */
struct ts_name_cache {
	struct ts_pair_set origins;
	struct ts_callee_vector callees;
};

/** One thread reuses it from unit to unit. One with only `writer`, `lines` and `files` set is
 * ready. A lack of memory is reported to the builder's `output`. */
struct ts_encoder {
	struct ts_thread_writer *writer;
	const struct ts_line_table *lines;
	struct ts_unit_files files;
	struct ts_inlined_call_vector calls; /* The caller fills it. */
	bool damaged_names;
	struct ts_split_check check; /* The caller begins and ends it. */

	struct ts_dwarf_reader *names;
	bool split;
	struct ts_name_cache in_unit, across_units;
	struct ts_body_builder builder;
	struct ts_callee function;
	struct ts_code_start function_start;
	uint32_t body_count;
	uint64_t body_start;
};

void ts_encoder_deinit(struct ts_encoder *encoder);

/** Begin the unit whose table is now in `lines`. False if memory runs out. */
ts_must_check bool ts_encoder_begin(struct ts_encoder *encoder, struct ts_dwarf_reader *names,
				    bool split, struct ts_text build_folder);

/** Say whose code the next bodies are. */
void ts_encoder_enter(struct ts_encoder *encoder, const struct ts_dwarf_function *function,
		      struct ts_code_start start);

/** Write the body of @p span and return its offset. @p sequences and @p calls are flat, and their
 * items are positions in the line table and in `calls`. */
uint32_t ts_encoder_write(struct ts_encoder *encoder, struct ts_span span,
			  const struct ts_span_vector *sequences,
			  const struct ts_span_vector *calls);

/** The same for a function whose inlined calls are unknown, with the lines of the sequence that is
 * the item of @p span. Rows on another line than @p opening,
 * which may be NULL, go into a call with no name. */
uint32_t ts_encoder_write_without_calls(struct ts_encoder *encoder, struct ts_span span,
					const struct ts_line_row *opening);

#endif
