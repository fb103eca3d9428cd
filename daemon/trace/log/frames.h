/** @file
 * The frames that one line holds in full: those of sanitizers, glibc and Android. Any text may
 * stand before and after a frame. */
#ifndef TS_LOG_FRAMES_H
#define TS_LOG_FRAMES_H

#include "daemon/trace/log/log.h"

/** Fill in all but the frame's `module`. False if the line has none. */
bool ts_log_parse_frame(struct ts_text line, struct ts_log_frame *ret);

/** Whether the line sums a sanitizer's report up. */
bool ts_log_is_summary(struct ts_text line);

#endif
