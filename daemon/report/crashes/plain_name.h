/** @file
 * The part of a function's name that is the same in every build. */
#ifndef TS_PLAIN_NAME_H
#define TS_PLAIN_NAME_H

#include "common/buffer.h"

/** Replace the contents of @p out by the demangled @p name without its return type, parameters,
 * template arguments, unnamed scopes, version and clone suffix. */
void ts_plain_name(struct ts_buffer *out, struct ts_text name);
/** The last part of a plain name. */
struct ts_text ts_without_scope(struct ts_text name);

#endif
