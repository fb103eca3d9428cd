/** @file
 * Symbolizer markup, whose addresses mean something only after the `module` and `mmap` elements
 * before them. A zeroed context is empty. */
#ifndef TS_LOG_MARKUP_H
#define TS_LOG_MARKUP_H

#include "daemon/trace/log/log.h"

/** Past this many modules or mappings since a `reset`, all are forgotten. */
enum {
	TS_MAX_MARKUP_ENTRIES = 16384
};

struct ts_markup_module {
	uint64_t id;
	char *name, *build_id;
	uint64_t next_address; /* Above that of its last mapping. */
};
TS_DEFINE_VECTOR(ts_markup_module_vector, struct ts_markup_module)

struct ts_markup_mapping {
	uint64_t start, size, address;
	size_t module;
	bool is_ambiguous; /* Modules of different builds have its module's id. */
};
TS_DEFINE_VECTOR(ts_markup_mapping_vector, struct ts_markup_mapping)

struct ts_markup {
	struct ts_markup_module_vector modules;
	struct ts_markup_mapping_vector mappings;
	/** Those before these belong to the contexts before the last `reset`. */
	size_t first_module, first_mapping, earlier_contexts;
	struct ts_buffer elements; /* That make all of the above. */
	uint64_t next_frame;	   /* The number that continues the backtrace. 0 before any. */
	bool awaits_mapping;	   /* The last element was a `module`. */
	/** Several processes have written since the last `reset`, so a frame may be of any context.
	 */
	bool is_interleaved;
	/** The writer is a sanitizer, which has moved each `bt` into its call without saying so. */
	bool is_adjusted;
	bool is_in_report; /* So the next `reset` is that sanitizer's own. */
	bool has_changed;  /* Set by whatever adds to the context. */

	/** The sign of a second writer may come after its first frames. So a first pass adds the
	 * number of each `reset` that one follows to `noted`, and later passes find it in
	 * `foreseen`. Both are borrowed, and may be NULL. */
	uint64_t resets;
	struct ts_pair_set *noted;
	const struct ts_pair_set *foreseen;
};

void ts_markup_deinit(struct ts_markup *markup);

/** The frame has no `module` yet. Its path and build-id last only for the call. */
typedef struct ts_error *ts_markup_consumer(void *context, struct ts_log_frame *frame);

/** Note what @p line says, and pass its frames on. Sets @p has_frames_ret if there are any. */
ts_must_check struct ts_error *ts_markup_read_line(struct ts_markup *markup, struct ts_text line,
						   ts_markup_consumer *consume, void *context,
						   bool *has_frames_ret);

/** Append the contexts, as one line. */
void ts_markup_write(const struct ts_markup *markup, struct ts_buffer *out);

/** The inverse, into an empty @p markup. Clears @p is_valid_ret if @p text is something else. */
ts_must_check struct ts_error *ts_markup_restore(struct ts_markup *markup, struct ts_text text,
						 bool *is_valid_ret);

#endif
