/** @file
 * Lines on stderr, after the program's name. */
#ifndef TS_LOG_H
#define TS_LOG_H

#include "common/error.h"

/** Control characters are replaced, so that foreign text cannot forge a line. */
void ts_log(const char *format, ...) ts_printf(1, 2);
/** Log and destroy an error that nobody waits for. Accepts NULL. */
void ts_log_error(struct ts_error *err);

#endif
