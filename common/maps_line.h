/** @file
 * One line of /proc/PID/maps. The recorder links this, so it uses neither stdio nor malloc(). */
#ifndef TS_MAPS_LINE_H
#define TS_MAPS_LINE_H

#include "common/text.h"

struct ts_maps_line {
	uint64_t start, end, offset;
	uint64_t device_major, device_minor, inode; /* 0 if the line leaves them out. */
	bool executable;
	/** Borrowed from the line, less a closing " (deleted)". Empty if the mapping has no file.
	 */
	struct ts_text path;
};

/** Read "START-END PERMISSIONS OFFSET [MAJOR:MINOR INODE] [PATH]". False if @p text is not that. */
bool ts_maps_line_parse(struct ts_text text, struct ts_maps_line *ret);

#endif
