/** @file
 * Makes the extract (extract.h) of a dump, which is an ELF core or a minidump. A dump's bytes are
 * foreign, and every bound is checked. */
#ifndef TS_DUMP_H
#define TS_DUMP_H

#include "common/dump/extract.h"

/** So many bytes tell a dump. */
enum {
	TS_DUMP_HEAD_SIZE = 18
};

/** A dump that can be read in any order. */
struct ts_dump_source {
	/** As ts_read_at(). Fewer bytes arrive where the rest is not at hand. */
	struct ts_error *(*read)(void *context, uint64_t offset, void *bytes, size_t size,
				 size_t *size_ret);
	void *context;
	uint64_t size;
};

/** Of any machine and system, also of one that cannot be read. */
enum ts_dump_kind ts_dump_kind_of(struct ts_text head);

/** Append the encoded extract to @p out. Only what goes into it is read. */
ts_must_check struct ts_error *ts_dump_extract(const struct ts_dump_source *source,
					       struct ts_buffer *out);

#endif
