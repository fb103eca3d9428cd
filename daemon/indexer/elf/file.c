#include "daemon/indexer/elf/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <sys/mman.h>

#include "daemon/indexer/elf/segments.h"

enum {
	OBJECT_ALIGNMENT = 16
};

static struct ts_error *check_extent(const struct ts_elf *elf, const char *what, uint64_t offset,
				     uint64_t size)
{
	if (!size || (offset <= elf->size && size <= elf->size - offset))
		return NULL;
	return ts_error_at_offset(TS_ERROR_BAD_BINARY, elf->size,
				  "the file is truncated: it ends here, but %.60s needs %" PRIu64
				  " bytes at offset %" PRIu64 "; copy or build it again",
				  what, size, offset);
}

static struct ts_error *damaged(uint64_t offset, const char *what)
{
	return ts_error_at_offset(TS_ERROR_BAD_BINARY, offset,
				  "the %s is damaged; copy or build the file again", what);
}

static struct ts_error *not_elf(const struct ts_elf *elf)
{
	static const struct {
		const char *magic, *advice;
	} kinds[] = {
		{ "!<arch>\n", "is an archive; give one of its members" },
		{ "!<thin>\n", "is an archive; give one of its members" },
		{ "#!", "is a script; give the program that it runs" },
		{ "\x1f\x8b", "is compressed with gzip; unpack it first" },
		{ "\xfd\x37zXZ", "is compressed with xz; unpack it first" },
		{ "\x28\xb5\x2f\xfd", "is compressed with zstd; unpack it first" },
		{ "BC\xc0\xde", "is LLVM bitcode; give the linked program" },
		{ "MZ", "is a PE image; give an ELF file, such as a kernel's vmlinux" },
	};
	const char *advice = elf->size ? "lacks the ELF magic number; give an executable, a shared "
					 "library, an object or a debug file"
				       : "is empty; copy or build it again";
	struct ts_text start = { (const char *)elf->data, elf->size };
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (ts_text_starts_with(start, ts_text_of(kinds[i].magic)))
			advice = kinds[i].advice;
	return ts_error_at_offset(TS_ERROR_NOT_ELF, 0, "not an ELF file: it %s", advice);
}

static struct ts_error *read_header(struct ts_elf *elf)
{
	if (elf->size < SELFMAG || memcmp(elf->data, ELFMAG, SELFMAG) != 0)
		return not_elf(elf);
	bool narrow = elf->size > EI_CLASS && elf->data[EI_CLASS] == ELFCLASS32;
	size_t size = narrow ? sizeof(Elf32_Ehdr) : sizeof(Elf64_Ehdr);
	struct ts_error *err = check_extent(elf, "the ELF header", 0, size);
	if (err)
		return err;
	elf->address_size = narrow ? 4 : 8;
	elf->big_endian = elf->data[EI_DATA] == ELFDATA2MSB;

	/* libelf takes a file whose section headers are cut off for one that has none. */
	struct ts_cursor cursor = { elf->data, size, .big_endian = elf->big_endian };
	ts_cursor_seek(&cursor,
		       narrow ? offsetof(Elf32_Ehdr, e_shoff) : offsetof(Elf64_Ehdr, e_shoff));
	uint64_t offset = ts_cursor_uint(&cursor, elf->address_size);
	ts_cursor_seek(&cursor,
		       narrow ? offsetof(Elf32_Ehdr, e_shnum) : offsetof(Elf64_Ehdr, e_shnum));
	uint64_t count = ts_cursor_u16(&cursor);
	size_t entry_size = narrow ? sizeof(Elf32_Shdr) : sizeof(Elf64_Shdr);
	if (offset && (err = check_extent(elf, "the section table", offset,
					  (count ? count : 1) * entry_size)))
		return err;

	elf_version(EV_CURRENT);
	elf->handle = elf_memory((char *)elf->data, elf->size);
	if (!elf->handle || !gelf_getehdr(elf->handle, &elf->header))
		return damaged(0, "ELF header");
	if (elf->header.e_type == ET_CORE)
		return ts_error_at_offset(TS_ERROR_BAD_BINARY, offsetof(Elf64_Ehdr, e_type),
					  "the file is a core dump; give the program that crashed");
	return NULL;
}

static struct ts_error *read_sections(struct ts_elf *elf)
{
	size_t count, names;
	if (!elf->header.e_shoff)
		return NULL;
	if (elf_getshdrnum(elf->handle, &count) || !count || elf_getshdrstrndx(elf->handle, &names))
		return damaged(elf->header.e_shoff, "section table");
	uint64_t next_address = TS_OBJECT_BASE;
	for (size_t i = 0; i < count; i++) {
		struct ts_elf_section section = { 0 };
		const GElf_Shdr *header = gelf_getshdr(elf_getscn(elf->handle, i), &section.header);
		if (!header)
			return damaged(elf->header.e_shoff, "section table");
		const char *name = elf_strptr(elf->handle, names, header->sh_name);
		section.name = name ? name : "";
		section.address = header->sh_addr;
		if (elf->header.e_type == ET_REL && (header->sh_flags & SHF_ALLOC)) {
			section.address = next_address;
			next_address += (header->sh_size + OBJECT_ALIGNMENT) & -OBJECT_ALIGNMENT;
		}
		if (header->sh_type != SHT_NOBITS && header->sh_type != SHT_NULL &&
		    header->sh_size) {
			struct ts_error *err = check_extent(elf, name ? name : "a section",
							    header->sh_offset, header->sh_size);
			if (err)
				return err;
			section.data = elf->data + header->sh_offset;
		}
		if (!ts_elf_section_vector_append(&elf->sections, section))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *read_segments(struct ts_elf *elf)
{
	size_t count = 0;
	struct ts_error *err =
		check_extent(elf, "the segment table", elf->header.e_phoff,
			     gelf_fsize(elf->handle, ELF_T_PHDR, elf->header.e_phnum, EV_CURRENT));
	if (!err && elf->header.e_phnum && elf_getphdrnum(elf->handle, &count))
		return damaged(elf->header.e_phoff, "segment table");
	for (size_t i = 0; i < count && !err; i++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf->handle, (int)i, &segment))
			return damaged(elf->header.e_phoff, "segment table");
		if (!ts_elf_segment_vector_append(&elf->segments, segment))
			return &ts_enomem;
		/* A debug file keeps the segments of its program, so only sections prove a cut. */
		if (!elf->sections.size)
			err = check_extent(elf, "a segment", segment.p_offset, segment.p_filesz);
	}
	return err;
}

static void release(const void *data, size_t size, bool mapped)
{
	if (mapped)
		munmap((void *)data, size);
	else
		free((void *)data);
}

static struct ts_error *create(const void *data, size_t size, bool mapped, struct ts_elf **ret)
{
	ts_cleanup(ts_elf_destroyp) struct ts_elf *elf = malloc(sizeof(*elf));
	if (!elf) {
		release(data, size, mapped);
		return &ts_enomem;
	}
	*elf = (struct ts_elf){ .data = data, .size = size, .mapped = mapped };
	struct ts_error *err;
	if ((err = read_header(elf)) || (err = read_sections(elf)) || (err = read_segments(elf)) ||
	    (!elf->sections.size && (err = ts_elf_sections_from_segments(elf))))
		return err;
	*ret = ts_steal(elf);
	return NULL;
}

struct ts_error *ts_elf_open(int fd, struct ts_elf **ret)
{
	off_t size = lseek(fd, 0, SEEK_END); /* The sandbox refuses fstat(). */
	if (size < 0)
		return ts_error_errno(errno, "cannot read the binary");
	if (!size)
		return create(NULL, 0, false, ret);
	void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return ts_error_errno(errno, "cannot map the binary");
	return create(data, size, true, ret);
}

struct ts_error *ts_elf_adopt(void *data, size_t size, struct ts_elf **ret)
{
	return create(data, size, false, ret);
}

void ts_elf_destroy(struct ts_elf *elf)
{
	if (!elf)
		return;
	elf_end(elf->handle);
	release(elf->data, elf->size, elf->mapped);
	ts_elf_section_vector_deinit(&elf->sections);
	ts_elf_segment_vector_deinit(&elf->segments);
	ts_span_vector_deinit(&elf->overlays);
	free(elf);
}

const struct ts_elf_section *ts_elf_section_named(const struct ts_elf *elf, const char *name)
{
	ts_vector_for_each (section, &elf->sections)
		if (section->data && strcmp(section->name, name) == 0)
			return section;
	return NULL;
}

const struct ts_elf_section *ts_elf_section_of_type(const struct ts_elf *elf, uint32_t type)
{
	ts_vector_for_each (section, &elf->sections)
		if (section->data && section->header.sh_type == type)
			return section;
	return NULL;
}

struct ts_cursor ts_elf_cursor(const struct ts_elf *elf, const struct ts_elf_section *section)
{
	if (!section || !section->data)
		return (struct ts_cursor){ 0 };
	return (struct ts_cursor){ section->data, section->header.sh_size,
				   .big_endian = elf->big_endian };
}

Elf_Data *ts_elf_entries(const struct ts_elf *elf, const struct ts_elf_section *section)
{
	if (!section || !section->data)
		return NULL;
	if (elf->lacks_sections)
		return elf_getdata_rawchunk(elf->handle, section->data - elf->data,
					    section->header.sh_size,
					    section->header.sh_type == SHT_DYNSYM ? ELF_T_SYM
					    : section->header.sh_type == SHT_RELA ? ELF_T_RELA
										  : ELF_T_BYTE);
	return elf_getdata(elf_getscn(elf->handle, section - elf->sections.data), NULL);
}

bool ts_elf_holds_code(const struct ts_elf *elf)
{
	bool lacks_code = false;
	ts_vector_for_each (section, &elf->sections) {
		if (ts_elf_is_code(section) && section->data)
			return true;
		lacks_code |= ts_elf_is_code(section);
	}
	return !lacks_code;
}

bool ts_elf_loads_anything(const struct ts_elf *elf)
{
	ts_vector_for_each (section, &elf->sections)
		if ((section->header.sh_flags & SHF_ALLOC) && section->header.sh_size &&
		    section->header.sh_type != SHT_NOTE)
			return true;
	return false;
}

struct ts_cursor ts_elf_memory(const struct ts_elf *elf, uint64_t address)
{
	ts_vector_for_each (section, &elf->sections) {
		uint64_t offset = address - section->address;
		if (section->data && (section->header.sh_flags & SHF_ALLOC) &&
		    offset < section->header.sh_size)
			return (struct ts_cursor){ section->data + offset,
						   section->header.sh_size - offset,
						   .big_endian = elf->big_endian };
	}
	return (struct ts_cursor){ 0 };
}

static struct ts_text take_padded(struct ts_cursor *notes, uint32_t size, size_t alignment)
{
	const unsigned char *bytes = ts_cursor_take(notes, size);
	ts_cursor_take(notes, -notes->position % alignment);
	return (struct ts_text){ (const char *)bytes, bytes ? size : 0 };
}

struct ts_text ts_elf_build_id(const struct ts_elf *elf)
{
	ts_vector_for_each (section, &elf->sections) {
		struct ts_cursor notes = ts_elf_cursor(elf, section);
		size_t alignment = section->header.sh_addralign == 8 ? 8 : 4;
		while (section->header.sh_type == SHT_NOTE && ts_cursor_left(&notes)) {
			uint32_t owner_size = ts_cursor_u32(&notes), size = ts_cursor_u32(&notes);
			uint32_t type = ts_cursor_u32(&notes);
			struct ts_text owner = take_padded(&notes, owner_size, alignment);
			struct ts_text id = take_padded(&notes, size, alignment);
			if (type == NT_GNU_BUILD_ID && ts_text_equal(owner, TS_TEXT("GNU\0")))
				return id;
		}
	}
	return (struct ts_text){ 0 };
}
