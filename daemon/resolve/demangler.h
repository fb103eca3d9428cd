/** @file
 * Demangles names that come with no binary. They are foreign input, so the indexer does it. */
#ifndef TS_DEMANGLER_H
#define TS_DEMANGLER_H

#include "daemon/resolve/resolver.h"

/** Append the readable form of each of @p names, in order, with a NUL after each. One that is not
 * mangled gives the empty string. */
ts_must_check struct ts_error *ts_demangle_names(struct ts_resolver *resolver, const char *space,
						 const struct ts_string_set *names,
						 struct ts_buffer *out);

#endif
