#include "daemon/indexer/dwarf/sections.h"

#include "daemon/indexer/elf/relocate.h"

bool ts_dwarf_section_is(const struct ts_elf_section *section, enum ts_dwarf_section id, bool split)
{
	return section->data && ts_dwarf_section_has_name(id, split, section->name);
}

void ts_dwarf_file_init(struct ts_dwarf_file *file, const struct ts_elf *elf, bool split)
{
	*file = (struct ts_dwarf_file){ .elf = elf };
	/* An object file has each type unit in a section of the same name, in a group. */
	ts_vector_for_each (section, &elf->sections)
		for (size_t id = 0; id < TS_DEBUG_COUNT; id++)
			if (ts_dwarf_section_is(section, id, split) &&
			    (!file->sources[id] ||
			     (file->sources[id]->header.sh_flags & SHF_GROUP)))
				file->sources[id] = section;
}

void ts_dwarf_file_deinit(struct ts_dwarf_file *file)
{
	for (size_t id = 0; id < TS_DEBUG_COUNT; id++)
		ts_contents_deinit(&file->contents[id]);
}

uint64_t ts_dwarf_file_size(const struct ts_dwarf_file *file, enum ts_dwarf_section id)
{
	return ts_contents_size(file->elf, file->sources[id]);
}

struct ts_error *ts_dwarf_file_load(struct ts_dwarf_file *file, enum ts_dwarf_section id)
{
	if (!file->sources[id] || file->contents[id].data)
		return NULL;
	return ts_contents_load(file->elf, file->sources[id], &file->contents[id]);
}

struct ts_error *ts_dwarf_file_finish(struct ts_dwarf_file *file)
{
	struct ts_dwarf_sections sections = { 0 };
	for (size_t id = 0; id < TS_DEBUG_COUNT; id++) {
		struct ts_contents *contents = &file->contents[id];
		if (!contents->size)
			continue;
		struct ts_error *err = ts_relocate(file->elf, file->sources[id], contents);
		if (err)
			return err;
		sections.of[id] = (struct ts_cursor){ contents->data, contents->size,
						      .big_endian = file->elf->big_endian };
	}
	file->sections = sections;
	return NULL;
}
