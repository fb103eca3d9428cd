/** @file
 * Finds frames by a user's regular expressions, whose named groups say what is what. See
 * docs/crash-logs.md. One thread uses a matcher at a time, for one pass through a log. */
#ifndef TS_LOG_PATTERNS_H
#define TS_LOG_PATTERNS_H

#include "daemon/trace/log/log.h"

struct ts_frame_matcher;

/** @p sources is borrowed. If it is empty, @p ret is NULL. */
ts_must_check struct ts_error *ts_frame_matcher_create(const struct ts_string_set *sources,
						       struct ts_frame_matcher **ret);
/** Accepts NULL. */
void ts_frame_matcher_destroy(struct ts_frame_matcher *matcher);

/** Find the first frame in @p line at or after @p from. With @p is_in_string, names go in right
 * after the address, since the match may end outside the string. Patterns that take too many steps
 * for the text so far are an error. */
ts_must_check struct ts_error *ts_match_frame(struct ts_frame_matcher *matcher, struct ts_text line,
					      size_t from, bool is_in_string,
					      struct ts_log_frame *ret, bool *found_ret);

#endif
