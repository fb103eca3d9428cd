/** @file
 * The lines "# build-id HEX (MODULE)" and "# entries (MODULE)" of a text trace, by which another
 * build is told from the traced one, and "# breakpoints (MODULE)". They may stand anywhere in it. A
 * zeroed table is empty. */
#ifndef TS_BUILD_IDS_H
#define TS_BUILD_IDS_H

#include "daemon/trace/trace.h"

struct ts_build_ids {
	struct ts_string_set modules; /* Names, and under the same numbers: */
	struct ts_u32_vector numbers; /* their build-ids' numbers in: */
	struct ts_string_set ids;
	struct ts_string_set modules_of_entries, modules_of_breakpoints;
};

void ts_build_ids_deinit(struct ts_build_ids *build_ids);

/** @p text without the blanks and the one pair of parentheses around it. */
struct ts_text ts_unwrap_module_name(struct ts_text text);

/** Take note of @p line if it is one of the three. Any other line is no error. */
ts_must_check struct ts_error *ts_build_ids_note(struct ts_build_ids *build_ids,
						 struct ts_text line);
/** Give each of the trace's modules what the lines said of it. */
ts_must_check struct ts_error *ts_build_ids_apply(const struct ts_build_ids *build_ids,
						  struct ts_trace *trace);

#endif
