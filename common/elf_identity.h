/** @file
 * Just enough of ELF to recognise a file: its type, its build-id and its sections by name. It reads
 * through a descriptor, checks every bound and decodes no contents, so it is safe outside the
 * indexer's sandbox. A damaged table reads as an empty one. */
#ifndef TS_ELF_IDENTITY_H
#define TS_ELF_IDENTITY_H

#include "common/buffer.h"
#include "common/cursor.h"
#include "common/digest.h"

struct ts_elf_identity {
	int fd; /* Borrowed. */
	uint64_t file_size;
	bool is_64_bit, big_endian;
	uint16_t type;	       /* ET_* */
	struct ts_id build_id; /* Empty if it has none. */
	size_t section_count;
	struct ts_buffer section_table, section_names;
};

struct ts_elf_extent {
	struct ts_text name; /* Lent by the identity. */
	uint32_t type;	     /* SHT_* */
	uint64_t flags, offset, size, alignment;
};

/** TS_ERROR_NOT_ELF unless the file begins as ELF does. @p name is what the error calls it. */
ts_must_check struct ts_error *ts_check_elf(int fd, const char *name);

/** Fails as ts_check_elf() does, or for lack of memory. Deinitialize @p elf even then. */
ts_must_check struct ts_error *ts_elf_identity_init(struct ts_elf_identity *elf, int fd,
						    const char *name);
void ts_elf_identity_deinit(struct ts_elf_identity *elf);

/** Find the GNU build-id among the notes at @p cursor. */
bool ts_find_build_id_note(struct ts_cursor cursor, size_t alignment, struct ts_id *ret);

/** The section numbered @p index, which is below `section_count`. */
struct ts_elf_extent ts_elf_identity_section(const struct ts_elf_identity *elf, size_t index);
/** The first section called @p name that has bytes in the file. */
bool ts_elf_identity_find(const struct ts_elf_identity *elf, const char *name,
			  struct ts_elf_extent *ret);

/** Replace the contents of @p out with the first @p limit bytes of @p extent, as they are stored,
 * and return a cursor over them. It is empty if they cannot be read. */
struct ts_cursor ts_elf_identity_read(const struct ts_elf_identity *elf,
				      const struct ts_elf_extent *extent, size_t limit,
				      struct ts_buffer *out);

#endif
