/** @file
 * Tells compressed files and archives by their magic bytes. */
#ifndef TS_COMPRESSION_H
#define TS_COMPRESSION_H

#include "common/text.h"

struct ts_compression {
	const char *name;
	const char *command; /* Unpacks the file that follows it. */
};

/** Those that the daemon unpacks itself. */
extern const struct ts_compression ts_gzip, ts_zstd;

/** What a file that begins with @p head is packed with, or NULL. */
const struct ts_compression *ts_compression_of(struct ts_text head);

static inline bool ts_is_inflatable(struct ts_text head)
{
	const struct ts_compression *compression = ts_compression_of(head);
	return compression == &ts_gzip || compression == &ts_zstd;
}

#endif
