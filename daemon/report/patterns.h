/** @file
 * Users' regular expressions, in the syntax that Python and PCRE2 share, anchored at the start.
 * One thread uses a list at a time. A NULL list matches nothing. */
#ifndef TS_PATTERNS_H
#define TS_PATTERNS_H

#include "common/error.h"
#include "common/text.h"

struct ts_patterns;

/** Add a pattern to @p *patterns, which is created if it is NULL. Errors name @p option. */
ts_must_check struct ts_error *ts_patterns_add(struct ts_patterns **patterns, const char *option,
					       const char *pattern);
/** Accepts NULL. */
void ts_patterns_destroy(struct ts_patterns *patterns);
TS_DEFINE_CLEANUP(struct ts_patterns *, ts_patterns_destroy)

/** A pattern that takes too many steps is an error, never a "no". */
ts_must_check struct ts_error *ts_patterns_match(struct ts_patterns *patterns, struct ts_text text,
						 bool *ret);

#endif
