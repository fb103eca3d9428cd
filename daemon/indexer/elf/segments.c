#include "daemon/indexer/elf/segments.h"

/* Zeros stand for absent. */
struct dynamic {
	uint64_t symbols, names, names_size, relocations, relocations_size;
	uint64_t hash, gnu_hash, mips_symbol_count;
};

/* These return false if memory runs out. */

static bool add_segment(struct ts_elf *elf, const GElf_Phdr *segment)
{
	struct ts_elf_section section = {
		.name = "",
		.header.sh_type = segment->p_type == PT_NOTE ? SHT_NOTE : SHT_PROGBITS,
		.header.sh_flags = SHF_ALLOC | (segment->p_flags & PF_X ? SHF_EXECINSTR : 0) |
				   (segment->p_flags & PF_W ? SHF_WRITE : 0),
		.header.sh_offset = segment->p_offset,
		.header.sh_size = segment->p_filesz,
		.header.sh_addralign = segment->p_align,
		.address = segment->p_vaddr,
		.data = segment->p_filesz ? elf->data + segment->p_offset : NULL,
	};
	if (section.data && !ts_elf_section_vector_append(&elf->sections, section))
		return false;
	struct ts_elf_section zeros = {
		.name = "",
		.header.sh_type = SHT_NOBITS,
		.header.sh_flags = SHF_ALLOC | SHF_WRITE,
		.header.sh_size = segment->p_memsz - segment->p_filesz,
		.address = segment->p_vaddr + segment->p_filesz,
	};
	return segment->p_memsz <= segment->p_filesz ||
	       ts_elf_section_vector_append(&elf->sections, zeros);
}

/* It is not marked as loaded, since its segment's section already has those addresses. */
static bool add_table(struct ts_elf *elf, uint32_t type, uint64_t address, uint64_t size,
		      uint32_t link)
{
	struct ts_cursor bytes = ts_elf_memory(elf, address);
	struct ts_elf_section section = {
		.name = "",
		.header = { .sh_type = type, .sh_size = size, .sh_link = link },
		.data = address && size ? ts_cursor_take(&bytes, size) : NULL,
	};
	return ts_elf_section_vector_append(&elf->sections, section);
}

static struct dynamic read_dynamic(const struct ts_elf *elf, const GElf_Phdr *segment)
{
	struct dynamic dynamic = { 0 };
	struct ts_cursor entries = { elf->data + segment->p_offset, segment->p_filesz,
				     .big_endian = elf->big_endian };
	for (uint64_t tag; (tag = ts_cursor_uint(&entries, elf->address_size));) {
		uint64_t value = ts_cursor_uint(&entries, elf->address_size);
		if (tag == DT_SYMTAB)
			dynamic.symbols = value;
		else if (tag == DT_STRTAB)
			dynamic.names = value;
		else if (tag == DT_STRSZ)
			dynamic.names_size = value;
		else if (tag == DT_RELA)
			dynamic.relocations = value;
		else if (tag == DT_RELASZ)
			dynamic.relocations_size = value;
		else if (tag == DT_HASH)
			dynamic.hash = value;
		else if (tag == DT_GNU_HASH)
			dynamic.gnu_hash = value;
		else if (tag == DT_MIPS_SYMTABNO && elf->header.e_machine == EM_MIPS)
			dynamic.mips_symbol_count = value;
	}
	return dynamic;
}

/* The last symbol ends the chain of the bucket that starts last. */
static uint32_t count_by_gnu_hash(const struct ts_elf *elf, struct ts_cursor table)
{
	uint32_t bucket_count = ts_cursor_u32(&table), first = ts_cursor_u32(&table);
	uint64_t filter_size = (uint64_t)ts_cursor_u32(&table) * elf->address_size;
	ts_cursor_take(&table, sizeof(uint32_t) + filter_size);
	uint32_t last = 0;
	for (uint32_t i = 0; i < bucket_count && !table.failed; i++) {
		uint32_t start = ts_cursor_u32(&table);
		last = start > last ? start : last;
	}
	if (last < first)
		return 0;
	ts_cursor_take(&table, (uint64_t)(last - first) * sizeof(uint32_t));
	while (!(ts_cursor_u32(&table) & 1) && !table.failed)
		last++;
	return table.failed ? 0 : last + 1;
}

/* But for MIPS, only the hash tables tell. */
static uint32_t count_symbols(const struct ts_elf *elf, const struct dynamic *dynamic)
{
	if (dynamic->mips_symbol_count)
		return dynamic->mips_symbol_count;
	if (dynamic->gnu_hash)
		return count_by_gnu_hash(elf, ts_elf_memory(elf, dynamic->gnu_hash));
	if (!dynamic->hash)
		return 0;
	struct ts_cursor table = ts_elf_memory(elf, dynamic->hash);
	size_t word = elf->header.e_machine == EM_S390 || elf->header.e_machine == EM_ALPHA
			      ? elf->address_size
			      : sizeof(uint32_t);
	ts_cursor_take(&table, word);
	return ts_cursor_uint(&table, word);
}

static bool add_dynamic_tables(struct ts_elf *elf, const GElf_Phdr *segment)
{
	struct dynamic dynamic = read_dynamic(elf, segment);
	uint64_t size =
		gelf_fsize(elf->handle, ELF_T_SYM, count_symbols(elf, &dynamic), EV_CURRENT);
	uint32_t names = elf->sections.size;
	return add_table(elf, SHT_STRTAB, dynamic.names, dynamic.names_size, 0) &&
	       add_table(elf, SHT_DYNSYM, dynamic.symbols, size, names) &&
	       add_table(elf, SHT_RELA, dynamic.relocations, dynamic.relocations_size, names + 1);
}

struct ts_error *ts_elf_sections_from_segments(struct ts_elf *elf)
{
	const GElf_Phdr *dynamic = NULL;
	elf->lacks_sections = true;
	if (!ts_elf_section_vector_append(&elf->sections, (struct ts_elf_section){ .name = "" }))
		return &ts_enomem;
	ts_vector_for_each (segment, &elf->segments) {
		if (segment->p_type == PT_DYNAMIC && segment->p_filesz)
			dynamic = segment;
		if ((segment->p_type == PT_LOAD || segment->p_type == PT_NOTE) &&
		    !add_segment(elf, segment))
			return &ts_enomem;
	}
	return !dynamic || add_dynamic_tables(elf, dynamic) ? NULL : &ts_enomem;
}
