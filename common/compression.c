#include "common/compression.h"

#include "common/cleanup.h"

const struct ts_compression ts_gzip = { "gzip", "gzip -dc" }, ts_zstd = { "zstd", "zstd -dc" };

#define OTHER(name, command)                                                                       \
	&(const struct ts_compression)                                                             \
	{                                                                                          \
		name, command                                                                      \
	}
static const struct signature {
	size_t offset;
	struct ts_text magic;
	const struct ts_compression *compression;
} signatures[] = {
	{ 0, TS_TEXT_INIT("\x1f\x8b\x08"), &ts_gzip },
	{ 0, TS_TEXT_INIT("\x28\xb5\x2f\xfd"), &ts_zstd },
	{ 1, TS_TEXT_INIT("\x2a\x4d\x18"),
	  &ts_zstd }, /* A skippable frame, as pzstd writes first. */
	{ 0, TS_TEXT_INIT("\3757zXZ\0"), OTHER("xz", "xz -dc") },
	{ 4, TS_TEXT_INIT("1AY&SY"), OTHER("bzip2", "bzip2 -dc") },
	{ 0, TS_TEXT_INIT("\x04\x22\x4d\x18"), OTHER("lz4", "lz4 -dc") },
	{ 0, TS_TEXT_INIT("LZIP\1"), OTHER("lzip", "lzip -dc") },
	{ 0, TS_TEXT_INIT("\x89LZO\0"), OTHER("lzop", "lzop -dc") },
	{ 0, TS_TEXT_INIT("\x1f\x9d"), OTHER("compress", "gzip -dc") },
	{ 0, TS_TEXT_INIT("PK\3\4"), OTHER("zip", "unzip") },
	{ 0, TS_TEXT_INIT("7z\xbc\xaf\x27\x1c"), OTHER("7-Zip", "7z x") },
};

const struct ts_compression *ts_compression_of(struct ts_text head)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(signatures); i++) {
		const struct signature *signature = &signatures[i];
		if (head.size > signature->offset &&
		    ts_text_starts_with(ts_text_skip(head, signature->offset), signature->magic))
			return signature->compression;
	}
	return NULL;
}
