#include "common/tar.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

_Static_assert(sizeof(struct ts_tar_header) == TS_TAR_BLOCK_SIZE, "a header is one block");

/* From 8 GiB on, a size is this mark and a big-endian number, as in GNU tar. */
static const char binary_mark[4] = { '\x80' };

static void set_checksum(struct ts_tar_header *header)
{
	uint16_t sum = 0;
	memset(header->checksum, ' ', sizeof(header->checksum));
	for (size_t i = 0; i < sizeof(*header); i++)
		sum += ((const unsigned char *)header)[i];
	snprintf(header->checksum, sizeof(header->checksum), "%06o", sum);
}

void ts_tar_append_header(struct ts_buffer *out, const char *name, uint64_t size)
{
	struct ts_tar_header header = { .mode = "0000644",
					.owner = "0000000",
					.group = "0000000",
					.time = "00000000000",
					.type = '0',
					.magic = "ustar  " };
	snprintf(header.name, sizeof(header.name), "%s", name);
	if (size < UINT64_C(1) << 33) {
		snprintf(header.size, sizeof(header.size), "%011" PRIo64, size);
	} else {
		memcpy(header.size, binary_mark, sizeof(binary_mark));
		memcpy(header.size + sizeof(binary_mark), &(uint64_t){ htobe64(size) },
		       sizeof(size));
	}
	set_checksum(&header);
	ts_buffer_append(out, &header, sizeof(header));
}

bool ts_tar_parse_entry(const struct ts_tar_header *header, uint64_t *size_ret)
{
	struct ts_tar_header copy = *header;
	set_checksum(&copy);
	if (memcmp(&copy, header, sizeof(copy)) != 0)
		return false;
	uint64_t size = 0;
	if (memcmp(header->size, binary_mark, sizeof(binary_mark)) == 0) {
		memcpy(&size, header->size + sizeof(binary_mark), sizeof(size));
		*size_ret = be64toh(size);
		return true;
	}
	for (size_t i = 0; i < sizeof(header->size) - 1; i++) {
		if (header->size[i] < '0' || header->size[i] > '7')
			return false;
		size = (size * 8) + (header->size[i] - '0');
	}
	*size_ret = size;
	return true;
}

bool ts_tar_parse_header(const struct ts_tar_header *header, uint64_t *size_ret)
{
	return header->type == '0' && memchr(header->name, '\0', sizeof(header->name)) &&
	       ts_tar_parse_entry(header, size_ret);
}
