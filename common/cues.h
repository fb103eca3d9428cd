/** @file
 * Finds the lines of a log that hold one of a few strings, so that long stretches without any are
 * skipped at the speed of memory. */
#ifndef TS_CUES_H
#define TS_CUES_H

#include "common/text.h"

enum {
	TS_MAX_CUES = 16
};

/** Set `text`, `cues` and `count`, which are borrowed, and zero the rest. No cue is empty. */
struct ts_cue_finder {
	struct ts_text text;
	const struct ts_text *cues;
	size_t count;
	size_t next_plus_one[TS_MAX_CUES];
};

/** The position of the first cue at or after @p from, or the text's size. @p from never falls. */
size_t ts_cue_finder_next(struct ts_cue_finder *finder, size_t from);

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
