/** @file
 * Checked access to an image, for the files that implement daemon/index/index.h. */
#ifndef TS_INDEX_READER_H
#define TS_INDEX_READER_H

#include "daemon/index/format.h"
#include "daemon/index/index.h"

struct ts_index {
	struct ts_index_image *image;
	struct ts_format_footer footer;
	struct ts_index_info info;
	const unsigned char *fences; /* Loaded for good. */
};

/** One call's view of an index. After a failure `err` is set, and reads yield NULL or zeros. */
struct ts_index_reader {
	const struct ts_index *index;
	struct ts_error *err;
};

/** Note that the index makes no sense, unless something else failed before. */
void ts_index_reader_fail(struct ts_index_reader *reader);
/** The slow half of ts_index_fetch(). */
const unsigned char *ts_index_load(struct ts_index_reader *reader, uint64_t offset, uint64_t size);

/** Bytes of the image, loaded if they were not. Both arguments are below 2^63. */
static inline const unsigned char *ts_index_fetch(struct ts_index_reader *reader, uint64_t offset,
						  uint64_t size)
{
	const struct ts_index_image *image = reader->index->image;
	if (offset + size < image->size &&
	    (!image->loaded || (offset % TS_INDEX_BLOCK_SIZE + size <= TS_INDEX_BLOCK_SIZE &&
				atomic_load_explicit(&image->loaded[offset / TS_INDEX_BLOCK_SIZE],
						     memory_order_acquire))))
		return image->data + offset;
	return ts_index_load(reader, offset, size);
}

static inline void ts_index_copy(struct ts_index_reader *reader, uint64_t offset, void *ret,
				 size_t size)
{
	const unsigned char *bytes = ts_index_fetch(reader, offset, size);
	if (bytes)
		memcpy(ret, bytes, size);
	else
		memset(ret, 0, size);
}

/** Copy the entry at @p position, from 0, of a table whose entries have that @p size. */
static inline void ts_index_entry(struct ts_index_reader *reader, enum ts_format_table_id id,
				  size_t position, void *ret, size_t size)
{
	struct ts_format_table table = reader->index->footer.tables[id];
	if (position < table.count) {
		ts_index_copy(reader, table.offset + (uint64_t)position * size, ret, size);
	} else {
		ts_index_reader_fail(reader);
		memset(ret, 0, size);
	}
}

static inline struct ts_text ts_index_text(struct ts_index_reader *reader, uint64_t offset,
					   uint32_t size)
{
	const unsigned char *bytes = ts_index_fetch(reader, offset, size);
	return (struct ts_text){ (const char *)bytes, bytes ? size : 0 };
}

/** The name at @p offset, in the spellings that the ts_lookup_flags ask for. */
static inline struct ts_name ts_index_name(struct ts_index_reader *reader, uint32_t offset,
					   unsigned flags)
{
	struct ts_name name = { 0 };
	struct ts_format_name shown, linkage;
	if (!offset)
		return name;
	ts_index_copy(reader, offset, &shown, sizeof(shown));
	name.demangled = name.linkage = ts_index_text(reader, offset + sizeof(shown), shown.size);
	if (!shown.linkage || (flags & TS_LOOKUP_NO_LINKAGE))
		return name;
	ts_index_copy(reader, shown.linkage, &linkage, sizeof(linkage));
	name.linkage = ts_index_text(reader, shown.linkage + sizeof(linkage), linkage.size);
	if (flags & TS_LOOKUP_NO_DEMANGLED)
		name.demangled = name.linkage;
	return name;
}

#endif
