/** @file
 * `--print-source-context-lines`. The daemon has no sources, so its replies get them here. */
#ifndef TS_SYMBOLIZER_SOURCE_LINES_H
#define TS_SYMBOLIZER_SOURCE_LINES_H

#include "client/arguments.h"

/** Append @p replies about code to @p out, each frame with the source lines around it that
 * @p arguments ask for. A file that cannot be read gives none. */
void ts_append_with_source_lines(const struct ts_arguments *arguments, struct ts_text replies,
				 struct ts_buffer *out);

#endif
