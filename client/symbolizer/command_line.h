/** @file
 * The command lines of llvm-symbolizer, llvm-addr2line and GNU addr2line. */
#ifndef TS_SYMBOLIZER_COMMAND_LINE_H
#define TS_SYMBOLIZER_COMMAND_LINE_H

#include "client/symbolizer/questions.h"

TS_DEFINE_VECTOR(ts_word_vector, char *)

/** A zeroed one is empty. */
struct ts_command_line {
	enum ts_original original;
	struct ts_word_vector words; /* Owned; the settings point into them. */
	char load_bias[sizeof("0xffffffffffffffff")];
};

void ts_command_line_deinit(struct ts_command_line *line);

/** Choose the original by the program's name, and read @p argv into the options of a lookup. */
ts_must_check struct ts_error *ts_command_line_read(struct ts_command_line *line, char **argv,
						    struct ts_arguments *arguments);
void ts_command_line_help(const struct ts_command_line *line, struct ts_buffer *out);

#endif
