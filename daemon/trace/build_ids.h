/** @file
 * The lines "# build-id HEX (MODULE)" of a text trace, which may stand anywhere in it. A zeroed
 * table is empty. */
#ifndef TS_BUILD_IDS_H
#define TS_BUILD_IDS_H

#include "daemon/trace/trace.h"

struct ts_build_ids {
	struct ts_string_set modules; /* Names, and under the same numbers: */
	struct ts_u32_vector numbers; /* their build-ids' numbers in: */
	struct ts_string_set ids;
};

void ts_build_ids_deinit(struct ts_build_ids *build_ids);

/** @p text without the blanks and the one pair of parentheses around it. */
struct ts_text ts_unwrap_module_name(struct ts_text text);

/** Take note of @p line if it gives a build-id. Any other line is no error. */
ts_must_check struct ts_error *ts_build_ids_note(struct ts_build_ids *build_ids,
						 struct ts_text line);
/** Give each of the trace's modules its build-id, if there was a line for it. */
ts_must_check struct ts_error *ts_build_ids_apply(const struct ts_build_ids *build_ids,
						  struct ts_trace *trace);

#endif
