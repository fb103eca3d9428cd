/** @file
 * The `%XX` escapes of URLs and headers. */
#ifndef TS_PERCENT_H
#define TS_PERCENT_H

#include "common/buffer.h"

/* What may stay as it is, beside ASCII letters and digits. The first two give the one spelling that
 * the signature of an S3 request accepts. */
#define TS_SAFE_IN_QUERY "-._~"
#define TS_SAFE_IN_PATH TS_SAFE_IN_QUERY "/"
#define TS_SAFE_IN_HEADER TS_SAFE_IN_PATH " !\"#$&'()*+,:;<=>?@[\\]^`{|}"

/** Append @p text, with an upper-case escape for each byte that is not safe. */
void ts_percent_encode(struct ts_buffer *out, const char *text, const char *safe);
/** Append @p text with its escapes undone. A `%` that begins none stays. */
void ts_percent_decode(struct ts_buffer *out, struct ts_text text);
/** Append `?name=value` or `&name=value`, with the value encoded, unless that is NULL. */
void ts_query_add(struct ts_buffer *target, const char *name, const char *value);

#endif
