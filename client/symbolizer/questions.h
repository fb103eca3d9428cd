/** @file
 * Reads one request, as llvm-symbolizer or GNU addr2line would. A question borrows from its line.
 */
#ifndef TS_SYMBOLIZER_QUESTIONS_H
#define TS_SYMBOLIZER_QUESTIONS_H

#include "client/jobs/styles.h"

/** The program that is imitated. */
enum ts_original {
	TS_LLVM_SYMBOLIZER,
	TS_LLVM_ADDR2LINE,
	TS_GNU_ADDR2LINE,
};

/** Complete @p question, whose module is already set if a flag names it. If the line makes no
 * sense, the kind is TS_ASK_NOTHING, and the result says why where the original would. Otherwise
 * NULL. */
const char *ts_question_read(enum ts_original original, struct ts_text line,
			     struct ts_question *question);

/** A number as C writes it: decimal, or with `0x`, `0b`, `0o` or `0` before it. */
bool ts_parse_c_number(struct ts_text text, uint64_t *ret);
/** Whether @p text is whole bytes in hex. */
bool ts_is_build_id(struct ts_text text);

#endif
