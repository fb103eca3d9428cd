/** @file
 * Finds the lines of a log that hold one of some strings, in one pass however many those are. */
#ifndef TS_CUES_H
#define TS_CUES_H

#include "common/text.h"

enum {
	TS_MAX_CUES = 64,
	TS_CUE_REACH = 2,
};

/** Each cue is sought by its rarest pair of bytes, its anchor. */
struct ts_cue_set {
	const struct ts_text *cues;
	size_t count;
	size_t anchors[TS_MAX_CUES];
	/** For each place around an anchor's start and each byte, a bit for the cues that allow it.
	 */
	uint64_t allowed[(2 * TS_CUE_REACH) + 1][UINT8_MAX + 1];
	bool is_anchor[0x8000]; /* By two bytes without their top bits. */
};

/** @p cues is borrowed, and none is empty. A line feed that begins a longer one stands for the
 * start of a line. */
void ts_cue_set_init(struct ts_cue_set *set, const struct ts_text *cues, size_t count);

/** A position in the first cue at or after @p from, or the text's size. @p cue_ret, unless it is
 * NULL, gets that cue's number. */
size_t ts_find_cue(const struct ts_cue_set *set, struct ts_text text, size_t from, size_t *cue_ret);

static inline bool ts_is_line_end(char c)
{
	return c == '\n' || c == '\r';
}

/** Where the line that holds @p position begins. */
size_t ts_line_start(struct ts_text text, size_t position);
/** How much of @p text, which more will follow, is whole lines. A final CR may yet get its LF. */
size_t ts_whole_lines_size(struct ts_text text);
/** The size of the terminal's colour code that ends @p text, or 0. */
size_t ts_final_colour_size(struct ts_text text);

#endif
