/** @file
 * The headers of a tar archive that holds only plain files with short names. */
#ifndef TS_TAR_H
#define TS_TAR_H

#include "common/buffer.h"

enum {
	TS_TAR_BLOCK_SIZE = 512,
	TS_TAR_END_SIZE = 2 * TS_TAR_BLOCK_SIZE /* The zeros that end an archive. */
};

struct ts_tar_header {
	char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8];
	char type;
	char link[100], magic[8], unused[247];
};

/** The zeros that follow a file of that size. */
static inline size_t ts_tar_padding(uint64_t size)
{
	return -size % TS_TAR_BLOCK_SIZE;
}

/** @p name must fit the header. */
void ts_tar_append_header(struct ts_buffer *out, const char *name, uint64_t size);
/** False unless @p header is sound. It may be of any type. */
bool ts_tar_parse_entry(const struct ts_tar_header *header, uint64_t *size_ret);
/** False unless @p header is sound and describes a plain file. Its name is then terminated. */
bool ts_tar_parse_header(const struct ts_tar_header *header, uint64_t *size_ret);

#endif
