#include "common/elf_identity.h"

#include <elf.h>
#include <sys/stat.h>

#include "common/file.h"

enum {
	MAX_TABLE_BYTES = 256 << 20,
	MAX_NOTE_BYTES = 64 << 10,
	MAX_NOTE_EXTENTS = 256,
};

struct header_table {
	uint64_t offset, count;
};

static struct ts_error *not_elf(const char *name)
{
	return ts_error_format(TS_ERROR_NOT_ELF,
			       "%s is not an ELF file; give a program, a library or a debug file",
			       name);
}

struct ts_error *ts_check_elf(int fd, const char *name)
{
	char magic[SELFMAG];
	bool is_elf =
		pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
	return is_elf ? NULL : not_elf(name);
}

static struct ts_cursor cursor_over(const struct ts_elf_identity *elf,
				    const struct ts_buffer *bytes)
{
	return (struct ts_cursor){ .data = (const unsigned char *)bytes->data,
				   .size = bytes->size,
				   .big_endian = elf->big_endian };
}

static uint64_t read_word(const struct ts_elf_identity *elf, struct ts_cursor *cursor)
{
	return elf->is_64_bit ? ts_cursor_u64(cursor) : ts_cursor_u32(cursor);
}

static size_t section_header_size(const struct ts_elf_identity *elf)
{
	return elf->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
}

struct ts_cursor ts_elf_identity_read(const struct ts_elf_identity *elf,
				      const struct ts_elf_extent *extent, size_t limit,
				      struct ts_buffer *out)
{
	size_t size = extent->size < limit ? extent->size : limit;
	out->size = 0;
	if (extent->offset <= elf->file_size && size <= elf->file_size - extent->offset &&
	    ts_buffer_reserve(out, size))
		ts_error_destroy(ts_read_at(elf->fd, out->data, size, extent->offset, "an ELF file",
					    &out->size));
	return cursor_over(elf, out);
}

static struct ts_cursor read_table(const struct ts_elf_identity *elf, struct header_table table,
				   size_t entry_size, struct ts_buffer *out)
{
	struct ts_elf_extent extent = { .offset = table.offset };
	if (table.offset && table.count <= MAX_TABLE_BYTES / entry_size)
		extent.size = table.count * entry_size;
	return ts_elf_identity_read(elf, &extent, MAX_TABLE_BYTES, out);
}

static struct ts_elf_extent decode_section(const struct ts_elf_identity *elf, size_t index,
					   uint32_t *link_ret)
{
	struct ts_cursor header = cursor_over(elf, &elf->section_table);
	struct ts_cursor names = cursor_over(elf, &elf->section_names);
	struct ts_elf_extent section;
	ts_cursor_seek(&header, index * section_header_size(elf));
	ts_cursor_seek(&names, ts_cursor_u32(&header));
	/* No name that a caller asks for is longer, and an endless one must not be scanned anew
	 * for every section. */
	if (ts_cursor_left(&names) > UINT8_MAX)
		names.size = names.position + UINT8_MAX;
	section.name = ts_cursor_string(&names);
	section.type = ts_cursor_u32(&header);
	section.flags = read_word(elf, &header);
	read_word(elf, &header); /* sh_addr */
	section.offset = read_word(elf, &header);
	section.size = read_word(elf, &header);
	*link_ret = ts_cursor_u32(&header);
	ts_cursor_u32(&header); /* sh_info */
	section.alignment = read_word(elf, &header);
	return section;
}

struct ts_elf_extent ts_elf_identity_section(const struct ts_elf_identity *elf, size_t index)
{
	uint32_t link;
	return decode_section(elf, index, &link);
}

bool ts_elf_identity_find(const struct ts_elf_identity *elf, const char *name,
			  struct ts_elf_extent *ret)
{
	for (size_t i = 0; i < elf->section_count; i++) {
		struct ts_elf_extent section = ts_elf_identity_section(elf, i);
		if (section.type != SHT_NOBITS && ts_text_equal(section.name, ts_text_of(name))) {
			*ret = section;
			return true;
		}
	}
	return false;
}

static void read_sections(struct ts_elf_identity *elf, struct header_table table,
			  uint32_t names_index)
{
	size_t entry_size = section_header_size(elf);
	if (!table.count || names_index == SHN_XINDEX) {
		/* Numbers too large for the file's header stand in section 0. */
		uint32_t link;
		read_table(elf, (struct header_table){ table.offset, 1 }, entry_size,
			   &elf->section_table);
		uint64_t count = decode_section(elf, 0, &link).size;
		if (!table.count)
			table.count = count;
		if (names_index == SHN_XINDEX)
			names_index = link;
	}
	elf->section_count =
		read_table(elf, table, entry_size, &elf->section_table).size / entry_size;
	if (names_index < elf->section_count) {
		struct ts_elf_extent names = ts_elf_identity_section(elf, names_index);
		ts_elf_identity_read(elf, &names, MAX_TABLE_BYTES, &elf->section_names);
	}
}

static void align_cursor(struct ts_cursor *cursor, size_t alignment)
{
	ts_cursor_seek(cursor, (cursor->position + alignment - 1) / alignment * alignment);
}

bool ts_find_build_id_note(struct ts_cursor cursor, size_t alignment, struct ts_id *ret)
{
	while (ts_cursor_left(&cursor)) {
		uint32_t owner_size = ts_cursor_u32(&cursor);
		uint32_t size = ts_cursor_u32(&cursor);
		uint32_t type = ts_cursor_u32(&cursor);
		const unsigned char *owner = ts_cursor_take(&cursor, owner_size);
		align_cursor(&cursor, alignment);
		const unsigned char *id = ts_cursor_take(&cursor, size);
		if (owner && id && type == NT_GNU_BUILD_ID && owner_size == sizeof(ELF_NOTE_GNU) &&
		    memcmp(owner, ELF_NOTE_GNU, owner_size) == 0 && size &&
		    size <= TS_MAX_BUILD_ID_BYTES) {
			ts_format_hex_bytes(id, size, ret->text);
			return true;
		}
		align_cursor(&cursor, alignment);
	}
	return false;
}

static bool take_build_id(struct ts_elf_identity *elf, const struct ts_elf_extent *notes)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	return ts_find_build_id_note(ts_elf_identity_read(elf, notes, MAX_NOTE_BYTES, &bytes),
				     notes->alignment == 8 ? 8 : 4, &elf->build_id);
}

static bool find_build_id_in_sections(struct ts_elf_identity *elf)
{
	for (size_t i = 0, seen = 0; i < elf->section_count && seen < MAX_NOTE_EXTENTS; i++) {
		struct ts_elf_extent section = ts_elf_identity_section(elf, i);
		if (section.type != SHT_NOTE)
			continue;
		if (take_build_id(elf, &section))
			return true;
		seen++;
	}
	return false;
}

static struct ts_elf_extent read_segment(const struct ts_elf_identity *elf,
					 struct ts_cursor *cursor)
{
	struct ts_elf_extent segment = { .type = ts_cursor_u32(cursor) };
	if (elf->is_64_bit)
		segment.flags = ts_cursor_u32(cursor);
	segment.offset = read_word(elf, cursor);
	read_word(elf, cursor); /* p_vaddr */
	read_word(elf, cursor); /* p_paddr */
	segment.size = read_word(elf, cursor);
	read_word(elf, cursor); /* p_memsz */
	if (!elf->is_64_bit)
		segment.flags = ts_cursor_u32(cursor);
	segment.alignment = read_word(elf, cursor);
	return segment;
}

static void find_build_id_in_segments(struct ts_elf_identity *elf, struct header_table table)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_cursor cursor = read_table(
		elf, table, elf->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr), &bytes);
	for (size_t seen = 0; ts_cursor_left(&cursor) && seen < MAX_NOTE_EXTENTS;) {
		struct ts_elf_extent segment = read_segment(elf, &cursor);
		if (segment.type != PT_NOTE)
			continue;
		if (take_build_id(elf, &segment))
			return;
		seen++;
	}
}

struct ts_error *ts_elf_identity_init(struct ts_elf_identity *elf, int fd, const char *name)
{
	*elf = (struct ts_elf_identity){ .fd = fd };
	unsigned char bytes[sizeof(Elf64_Ehdr)] = { 0 };
	struct stat status;
	ssize_t size = pread(fd, bytes, sizeof(bytes), 0);
	if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0 || fstat(fd, &status) < 0)
		return not_elf(name);
	elf->file_size = status.st_size;
	elf->is_64_bit = bytes[EI_CLASS] == ELFCLASS64;
	elf->big_endian = bytes[EI_DATA] == ELFDATA2MSB;

	struct ts_cursor header = { .data = bytes, .size = size, .big_endian = elf->big_endian };
	struct header_table segments, sections;
	ts_cursor_seek(&header, EI_NIDENT);
	elf->type = ts_cursor_u16(&header);
	ts_cursor_take(&header, 6); /* e_machine, e_version */
	read_word(elf, &header);    /* e_entry */
	segments.offset = read_word(elf, &header);
	sections.offset = read_word(elf, &header);
	ts_cursor_take(&header, 8); /* e_flags, e_ehsize, e_phentsize */
	segments.count = ts_cursor_u16(&header);
	ts_cursor_u16(&header); /* e_shentsize */
	sections.count = ts_cursor_u16(&header);
	uint32_t names_index = ts_cursor_u16(&header);
	if (header.failed)
		return NULL;

	read_sections(elf, sections, names_index);
	if (!find_build_id_in_sections(elf))
		find_build_id_in_segments(elf, segments);
	return elf->section_table.failed || elf->section_names.failed ? &ts_enomem : NULL;
}

void ts_elf_identity_deinit(struct ts_elf_identity *elf)
{
	ts_buffer_deinit(&elf->section_table);
	ts_buffer_deinit(&elf->section_names);
}
