/** @file
 * The records of FDR mode, for the two files that read them. */
#ifndef TS_XRAY_FDR_H
#define TS_XRAY_FDR_H

#include "daemon/trace/window.h"
#include "daemon/trace/xray/internal.h"

enum {
	TS_FDR_FUNCTION_SIZE = 8,
	TS_FDR_METADATA_SIZE = 16
};

/** A metadata record's first byte. A function record's has its lowest bit clear. */
enum ts_fdr_tag {
	TS_FDR_NEW_BUFFER = 0x01,
	TS_FDR_END_OF_BUFFER = 0x03,
	TS_FDR_NEW_CPU = 0x05,
	TS_FDR_TSC_WRAP = 0x07,
	TS_FDR_WALL_TIME = 0x09,
	TS_FDR_CUSTOM_EVENT = 0x0b,
	TS_FDR_ARGUMENT = 0x0d,
	TS_FDR_EXTENTS = 0x0f,
	TS_FDR_TYPED_EVENT = 0x11,
	TS_FDR_PID = 0x13,
};

/** Whether a whole record with @p tag lies at @p offset. @p fields is then at its first field. */
static inline bool ts_fdr_metadata_at(struct ts_window *window, uint64_t offset,
				      enum ts_fdr_tag tag, struct ts_cursor *fields)
{
	return ts_window_at(window, offset, TS_FDR_METADATA_SIZE, fields) &&
	       ts_cursor_u8(fields) == tag;
}

#endif
