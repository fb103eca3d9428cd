/** @file
 * Where frames begin and end in a line that may hold several, before any is parsed. */
#ifndef TS_LOG_PARTS_H
#define TS_LOG_PARTS_H

#include "common/text.h"

/* Many lines without frames have a `#`. These are quick tests for the one at @p position, and then
 * for its line. */
bool ts_log_may_mark_number(struct ts_text text, size_t position);
bool ts_log_may_have_numbered_frame(struct ts_text line);

/** Take text off @p rest, up to where the next numbered frame, summary or element of markup
 * begins, or an element or a frame of glibc's ends. */
struct ts_text ts_log_next_part(struct ts_text *rest);

#endif
