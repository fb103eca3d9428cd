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
	bool is_replaced; /* By a later one with its id. */
};
TS_DEFINE_VECTOR(ts_markup_module_vector, struct ts_markup_module)

struct ts_markup_mapping {
	uint64_t start, size, address;
	size_t module;
};
TS_DEFINE_VECTOR(ts_markup_mapping_vector, struct ts_markup_mapping)

struct ts_markup {
	struct ts_markup_module_vector modules;
	struct ts_markup_mapping_vector mappings;
	/** The writer is a sanitizer, which has moved each `bt` into its call without saying so. */
	bool is_adjusted;
	bool is_in_report; /* So the next `reset` is that sanitizer's own. */
	bool has_changed;  /* Set by whatever adds to the context. */
};

void ts_markup_deinit(struct ts_markup *markup);

/** The frame has no `module` yet. Its path and build-id last only for the call. */
typedef struct ts_error *ts_markup_consumer(void *context, struct ts_log_frame *frame);

/** Note what @p line says, and pass its frames on. Sets @p has_frames_ret if there are any. */
ts_must_check struct ts_error *ts_markup_read_line(struct ts_markup *markup, struct ts_text line,
						   ts_markup_consumer *consume, void *context,
						   bool *has_frames_ret);

/** Append the elements that make these modules and mappings. */
void ts_markup_write(const struct ts_markup *markup, struct ts_buffer *out);

#endif
