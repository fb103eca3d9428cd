/** @file
 * What the libFuzzer targets share. A target is one file that defines ts_fuzz(). */
#ifndef TS_FUZZ_H
#define TS_FUZZ_H

#include "common/buffer.h"
#include "common/json_tree.h"

/** Read @p input, and abort if a promise of the parser does not hold. */
void ts_fuzz(struct ts_text input);

__attribute__((noreturn)) void ts_fuzz_fail(const char *file, int line, const char *promise);
#define TS_REQUIRE(promise) ((promise) ? (void)0 : ts_fuzz_fail(__FILE__, __LINE__, #promise))

/** Abort on an error. */
void ts_fuzz_succeeds(struct ts_error *err);
/** Whether there is an error, which is taken over. It must blame the input, not the daemon. */
bool ts_fuzz_refused(struct ts_error *err);

/** A file in memory that holds @p bytes. The caller closes it. */
int ts_fuzz_file(struct ts_text bytes);
/** Append all of such a file. */
void ts_fuzz_read_file(int fd, struct ts_buffer *out);

/** Take the text up to @p separator, and the separator, off @p rest. All of it if there is none. */
struct ts_text ts_fuzz_take(struct ts_text *rest, struct ts_text separator);
/** Take @p prefix off @p text, and say whether it was there. */
bool ts_fuzz_skip(struct ts_text *text, struct ts_text prefix);
/** Whether @p text is safe on a line. All of it is read, so that ASan sees a bad pointer. */
bool ts_fuzz_is_one_line(struct ts_text text);

#endif
