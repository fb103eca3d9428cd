/** @file
 * An ELF file in memory, with its headers checked against its size. What it lends lives as long as
 * it does. Threads may read its members and bytes at once, but only one may use `handle`. */
#ifndef TS_INDEXER_ELF_FILE_H
#define TS_INDEXER_ELF_FILE_H

#include <gelf.h>

#include "common/cursor.h"
#include "daemon/indexer/spans.h"

enum {
	/** An object's sections are laid out from here. Lower addresses are offsets into them. */
	TS_OBJECT_BASE = 0x40000000
};

struct ts_elf_section {
	const char *name;
	GElf_Shdr header;
	uint64_t address;	   /* In an object file, where it was laid out. */
	uint64_t shift;		   /* Of an overlay. It is a part of `address`. */
	const unsigned char *data; /* As in the file. NULL if the file does not hold it. */
};

TS_DEFINE_VECTOR(ts_elf_section_vector, struct ts_elf_section)
TS_DEFINE_VECTOR(ts_elf_segment_vector, GElf_Phdr)

struct ts_elf {
	const unsigned char *data;
	size_t size;
	bool mapped;
	bool is_bitcode;     /* It only stands in for a file of LLVM bitcode. */
	bool lacks_sections; /* Those in `sections` are made from the segments. */
	Elf *handle;
	GElf_Ehdr header;
	bool big_endian;
	uint8_t address_size;
	struct ts_elf_section_vector sections; /* By ELF index. */
	struct ts_elf_segment_vector segments;
	/** Set by ts_overlays_separate(): where they run, by start. An item is a section. */
	struct ts_span_vector overlays;
};

/** Map the file of @p fd, which may be closed afterwards. */
ts_must_check struct ts_error *ts_elf_open(int fd, struct ts_elf **ret);
/** Takes over @p data, which is from malloc(), also on failure. */
ts_must_check struct ts_error *ts_elf_adopt(void *data, size_t size, struct ts_elf **ret);
/** Accepts NULL. */
void ts_elf_destroy(struct ts_elf *elf);
TS_DEFINE_CLEANUP(struct ts_elf *, ts_elf_destroy)
TS_DEFINE_VECTOR(ts_elf_vector, struct ts_elf *)

/* Each finds the first such section that the file holds, or returns NULL. */
const struct ts_elf_section *ts_elf_section_named(const struct ts_elf *elf, const char *name);
const struct ts_elf_section *ts_elf_section_of_type(const struct ts_elf *elf, uint32_t type);

/** Empty if @p section is NULL or not held. */
struct ts_cursor ts_elf_cursor(const struct ts_elf *elf, const struct ts_elf_section *section);
/** The section's entries for libelf's gelf_get functions, or NULL. */
Elf_Data *ts_elf_entries(const struct ts_elf *elf, const struct ts_elf_section *section);

static inline bool ts_elf_is_code(const struct ts_elf_section *section)
{
	const uint64_t flags = SHF_ALLOC | SHF_EXECINSTR;
	return (section->header.sh_flags & flags) == flags && section->header.sh_size;
}

/** False for a debug file, which describes code that it does not hold. */
bool ts_elf_holds_code(const struct ts_elf *elf);
/** Whether it has code or data, or stands for a file that has. */
bool ts_elf_loads_anything(const struct ts_elf *elf);
/** The bytes from @p address to the end of their section. Empty if the file holds none there. */
struct ts_cursor ts_elf_memory(const struct ts_elf *elf, uint64_t address);
/** The bytes of the GNU build-id. Empty if there is none. */
struct ts_text ts_elf_build_id(const struct ts_elf *elf);

#endif
