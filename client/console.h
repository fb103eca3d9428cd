/** @file
 * All that the client says on stderr: errors, warnings and the progress line. Control characters
 * are shown as escapes, since much of the text comes from binaries and servers. The state belongs
 * to the process, as stderr does. Of the steps that threads take at once, one is shown. */
#ifndef TS_CONSOLE_H
#define TS_CONSOLE_H

#include "common/buffer.h"

/** Print "PROGRAM: MESSAGE" as one line. */
void ts_say(const char *format, ...) ts_printf(1, 2);
/** Print "PROGRAM: warning: MESSAGE", unless it has been printed before. */
void ts_say_warning(const char *format, ...) ts_printf(1, 2);

/** Append @p text with `\xNN` for each control character, so that it stays on its line. */
void ts_append_printable(struct ts_buffer *out, struct ts_text text);
/** Append a size as people read it: "512 B", "23.2 MiB". */
void ts_append_size(struct ts_buffer *out, uint64_t bytes);

/** Begin timing a step such as "uploading" "app". Both strings are borrowed until it ends. */
void ts_progress_begin(const char *verb, const char *subject);
/** Show the step, if it has lasted a second and stderr is a terminal. A @p total of 0 shows the
 * time instead of a share. Cheap enough to call for every write. */
void ts_progress_update(uint64_t done, uint64_t total);
/** Erase the line. Harmless when no step is running. */
void ts_progress_end(void);

#endif
