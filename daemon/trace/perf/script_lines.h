/** @file
 * The lines that `perf script` prints. What they give borrows from their text. */
#ifndef TS_PERF_SCRIPT_LINES_H
#define TS_PERF_SCRIPT_LINES_H

#include "common/text.h"

/** `NAME PID/TID [CPU] SECONDS: PERIOD EVENT:`, of which any may be left out but the ids. */
struct ts_script_header {
	struct ts_text name, event;
	uint32_t pid, tid; /* The first is 0 if there is only one. */
	uint64_t time, period;
	bool has_time;
	struct ts_text rest; /* Without call chains, it ends with the sample's one frame. */
};

/** `ADDRESS FUNCTION+0xOFFSET (MODULE)`. */
struct ts_script_frame {
	uint64_t address;
	struct ts_text function, module; /* Empty if unknown. */
	bool is_inlined;
	bool is_offset; /* The module had `+0xOFFSET`, which has replaced the address. */
};

bool ts_script_header_parse(struct ts_text line, struct ts_script_header *ret);
bool ts_script_frame_parse(struct ts_text line, struct ts_script_frame *ret);

#endif
