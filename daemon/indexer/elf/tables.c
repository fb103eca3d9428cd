#include "daemon/indexer/elf/tables.h"

#include "daemon/index/tags.h"

static const struct ts_elf_section *linked_section(const struct ts_elf *elf,
						   const struct ts_elf_section *section)
{
	size_t link = section->header.sh_link;
	return link < elf->sections.size ? &elf->sections.data[link] : NULL;
}

static size_t count_entries(const struct ts_elf *elf, const Elf_Data *entries, Elf_Type type)
{
	if (!entries || entries->d_type != type)
		return 0;
	return entries->d_size / gelf_fsize(elf->handle, type, 1, EV_CURRENT);
}

struct ts_symbol_table ts_symbol_table_open(const struct ts_elf *elf,
					    const struct ts_elf_section *section)
{
	struct ts_symbol_table table = { .elf = elf, .entries = ts_elf_entries(elf, section) };
	table.count = count_entries(elf, table.entries, ELF_T_SYM);
	if (!table.count)
		return table;
	table.names = ts_elf_cursor(elf, linked_section(elf, section));
	if (section->header.sh_type == SHT_SYMTAB && elf->sections.size >= SHN_LORESERVE)
		table.section_numbers =
			ts_elf_entries(elf, ts_elf_section_of_type(elf, SHT_SYMTAB_SHNDX));
	return table;
}

struct ts_elf_symbol ts_symbol_table_get(const struct ts_symbol_table *table, size_t number)
{
	const struct ts_elf *elf = table->elf;
	GElf_Sym raw;
	Elf32_Word section;
	if (number >= table->count ||
	    !gelf_getsymshndx(table->entries, table->section_numbers, (int)number, &raw, &section))
		return (struct ts_elf_symbol){ 0 };
	if (raw.st_shndx != SHN_XINDEX)
		section = raw.st_shndx < SHN_LORESERVE ? raw.st_shndx : 0;
	/* The number of a lost section only shows that there was one. */
	if (elf->lacks_sections && section)
		section = 1;
	struct ts_cursor names = table->names;
	ts_cursor_seek(&names, raw.st_name);
	struct ts_elf_symbol symbol = {
		.name = ts_cursor_string(&names),
		.value = raw.st_value,
		.size = raw.st_size,
		.address = raw.st_value,
		.section = section < elf->sections.size ? section : 0,
		.type = GELF_ST_TYPE(raw.st_info),
		.binding = GELF_ST_BIND(raw.st_info),
		.defined = raw.st_shndx != SHN_UNDEF,
		.is_hidden = GELF_ST_VISIBILITY(raw.st_other) == STV_HIDDEN,
	};
	if (elf->header.e_type == ET_REL)
		symbol.address += elf->sections.data[symbol.section].address;
	else if (symbol.section)
		symbol.address += elf->sections.data[symbol.section].shift;
	/* HWASan gives the symbol of a global variable its tag. */
	const struct ts_elf_section *home = &elf->sections.data[symbol.section];
	if (symbol.type == STT_OBJECT && symbol.section &&
	    ts_untagged(symbol.address) - home->address < home->header.sh_size)
		symbol.address = ts_untagged(symbol.address);
	/* The lowest bit selects Thumb or microMIPS. */
	if ((elf->header.e_machine == EM_ARM || elf->header.e_machine == EM_MIPS) &&
	    ts_elf_symbol_is_function(&symbol))
		symbol.address &= ~UINT64_C(1);
	return symbol;
}

struct ts_relocation_table ts_relocation_table_open(const struct ts_elf *elf,
						    const struct ts_elf_section *section)
{
	struct ts_relocation_table table = {
		.elf = elf,
		.entries = ts_elf_entries(elf, section),
		.has_addends = section->header.sh_type == SHT_RELA,
		.symbols = ts_symbol_table_open(elf, linked_section(elf, section)),
	};
	table.count = count_entries(elf, table.entries, table.has_addends ? ELF_T_RELA : ELF_T_REL);
	return table;
}

struct ts_relocation ts_relocation_table_get(const struct ts_relocation_table *table, size_t number)
{
	GElf_Rela raw = { 0 };
	GElf_Rel plain;
	if (table->has_addends)
		gelf_getrela(table->entries, (int)number, &raw);
	else if (gelf_getrel(table->entries, (int)number, &plain))
		raw = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	struct ts_relocation relocation = { raw.r_offset, raw.r_addend, GELF_R_TYPE(raw.r_info),
					    GELF_R_SYM(raw.r_info) };
	/* 64-bit MIPS has the symbol first and the type last, in either byte order. */
	const struct ts_elf *elf = table->elf;
	if (elf->header.e_machine == EM_MIPS && elf->address_size == 8 && !elf->big_endian &&
	    relocation.symbol >> 24) {
		relocation.symbol = (uint32_t)raw.r_info;
		relocation.type = raw.r_info >> 56;
	}
	return relocation;
}

static int compare_offsets(const void *left, const void *right)
{
	const struct ts_relocation *a = left, *b = right;
	return TS_COMPARE(a->offset, b->offset);
}

struct ts_error *ts_dynamic_relocations_init(struct ts_dynamic_relocations *ret,
					     const struct ts_elf *elf)
{
	*ret = (struct ts_dynamic_relocations){
		.symbols = ts_symbol_table_open(elf, ts_elf_section_of_type(elf, SHT_DYNSYM)),
	};
	ts_vector_for_each (section, &elf->sections) {
		if (!ts_elf_is_relocations(section) ||
		    !((section->header.sh_flags & SHF_ALLOC) || elf->lacks_sections))
			continue;
		struct ts_relocation_table table = ts_relocation_table_open(elf, section);
		for (size_t i = 0; i < table.count; i++)
			if (!ts_relocation_vector_append(&ret->sorted,
							 ts_relocation_table_get(&table, i)))
				return &ts_enomem;
	}
	ts_vector_sort(&ret->sorted, compare_offsets);
	return NULL;
}

void ts_dynamic_relocations_deinit(struct ts_dynamic_relocations *relocations)
{
	ts_relocation_vector_deinit(&relocations->sorted);
}

const struct ts_relocation *
ts_dynamic_relocations_find(const struct ts_dynamic_relocations *relocations, uint64_t address)
{
	struct ts_relocation key = { .offset = address };
	if (!relocations->sorted.size)
		return NULL;
	return bsearch(&key, relocations->sorted.data, relocations->sorted.size, sizeof(key),
		       compare_offsets);
}

uint64_t ts_dynamic_pointer(const struct ts_dynamic_relocations *relocations, uint64_t address,
			    uint64_t stored)
{
	const struct ts_relocation *found =
		stored ? NULL : ts_dynamic_relocations_find(relocations, address);
	return found ? ts_symbol_table_get(&relocations->symbols, found->symbol).address +
			       found->addend
		     : stored;
}
