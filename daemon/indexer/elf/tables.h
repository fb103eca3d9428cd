/** @file
 * Symbol and relocation tables, read through libelf. They use the file's `handle`, so one thread at
 * a time. A table that is absent or unreadable has no entries. */
#ifndef TS_INDEXER_ELF_TABLES_H
#define TS_INDEXER_ELF_TABLES_H

#include "daemon/indexer/elf/file.h"

struct ts_symbol_table {
	const struct ts_elf *elf;
	Elf_Data *entries, *section_numbers;
	struct ts_cursor names;
	size_t count;
};

struct ts_elf_symbol {
	struct ts_text name;
	uint64_t value, size;
	uint64_t address; /* Of its first byte, in an object file as laid out. */
	uint32_t section; /* 0 if it is in none. */
	uint8_t type, binding;
	bool defined, is_hidden;
};

struct ts_symbol_table ts_symbol_table_open(const struct ts_elf *elf,
					    const struct ts_elf_section *section);
/** An undefined symbol with no name if there is no such entry. */
struct ts_elf_symbol ts_symbol_table_get(const struct ts_symbol_table *table, size_t number);

static inline bool ts_elf_symbol_is_function(const struct ts_elf_symbol *symbol)
{
	return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

struct ts_relocation_table {
	const struct ts_elf *elf;
	Elf_Data *entries;
	size_t count;
	bool has_addends;
	struct ts_symbol_table symbols;
};

struct ts_relocation {
	uint64_t offset, addend;
	uint32_t type, symbol;
};

static inline bool ts_elf_is_relocations(const struct ts_elf_section *section)
{
	return section->header.sh_type == SHT_REL || section->header.sh_type == SHT_RELA;
}

struct ts_relocation_table ts_relocation_table_open(const struct ts_elf *elf,
						    const struct ts_elf_section *section);
struct ts_relocation ts_relocation_table_get(const struct ts_relocation_table *table,
					     size_t number);

TS_DEFINE_VECTOR(ts_relocation_vector, struct ts_relocation)

/** What the dynamic linker writes, by address. */
struct ts_dynamic_relocations {
	struct ts_relocation_vector sorted;
	struct ts_symbol_table symbols;
};

ts_must_check struct ts_error *ts_dynamic_relocations_init(struct ts_dynamic_relocations *ret,
							   const struct ts_elf *elf);
void ts_dynamic_relocations_deinit(struct ts_dynamic_relocations *relocations);
/** The pointer at @p address, where the file has @p stored. If that is 0, a relocation may give it.
 */
uint64_t ts_dynamic_pointer(const struct ts_dynamic_relocations *relocations, uint64_t address,
			    uint64_t stored);

/** NULL if nothing is written at @p address. */
const struct ts_relocation *
ts_dynamic_relocations_find(const struct ts_dynamic_relocations *relocations, uint64_t address);

#endif
