/** @file
 * Frames and answers as text and as JSON. */
#ifndef TS_REPORT_FRAMES_H
#define TS_REPORT_FRAMES_H

#include "common/json_writer.h"
#include "daemon/index/frame.h"

static inline struct ts_text ts_or_unknown(struct ts_text text)
{
	return text.size ? text : TS_TEXT("??");
}

/** "FILE:LINE:COLUMN" */
void ts_write_place(struct ts_buffer *out, const struct ts_frame *frame);

/** The member `frames`, and `reason` if there are none. */
void ts_write_frames_json(struct ts_json *json, const struct ts_frame *frames, size_t count,
			  enum ts_reason reason);

struct ts_answer_style {
	bool inlines;
	/* The rest shape text, as llvm-symbolizer's flags do. */
	bool gnu, print_address, pretty, basenames, functions;
};

/** What llvm-symbolizer prints for one address. */
void ts_write_answer_text(struct ts_buffer *out, uint64_t given_address,
			  const struct ts_answer *answer, const struct ts_answer_style *style);
/** One element of a lookup's `results`. @p address is the given one at link time. */
void ts_write_answer_json(struct ts_json *json, uint64_t given_address, uint64_t address,
			  const struct ts_answer *answer, const struct ts_answer_style *style);

#endif
