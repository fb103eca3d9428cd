#include "daemon/indexer/elf/image.h"

static void append_section(struct ts_buffer *image, size_t number, Elf64_Shdr header,
			   struct ts_text bytes)
{
	ts_buffer_repeat(image, 0, -image->size % sizeof(uint64_t));
	header.sh_offset = image->size;
	if (header.sh_type != SHT_NOBITS)
		header.sh_size = bytes.size;
	ts_buffer_text(image, bytes);
	if (!image->failed)
		memcpy(image->data + sizeof(Elf64_Ehdr) + (number * sizeof(header)), &header,
		       sizeof(header));
}

struct ts_error *ts_elf_make(uint16_t type, uint16_t machine,
			     const struct ts_image_section *sections, size_t count,
			     struct ts_elf **ret)
{
	const unsigned char order = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
	const Elf64_Ehdr file = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, order, EV_CURRENT },
		.e_type = type,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_shoff = sizeof(file),
		.e_ehsize = sizeof(file),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = count + 2,
		.e_shstrndx = count + 1,
	};
	ts_cleanup(ts_buffer_deinit) struct ts_buffer image = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer names = { 0 };
	ts_buffer_append(&image, &file, sizeof(file));
	ts_buffer_repeat(&image, 0, file.e_shnum * sizeof(Elf64_Shdr));
	ts_buffer_char(&names, 0);
	for (size_t i = 0; i < count; i++) {
		Elf64_Shdr header = sections[i].header;
		header.sh_name = names.size;
		ts_buffer_append(&names, sections[i].name, strlen(sections[i].name) + 1);
		append_section(&image, i + 1, header, sections[i].bytes);
	}
	append_section(&image, count + 1, (Elf64_Shdr){ .sh_type = SHT_STRTAB },
		       ts_buffer_view(&names));
	return image.failed || names.failed ? &ts_enomem
					    : ts_elf_adopt(ts_steal(image.data), image.size, ret);
}

void ts_image_symbols_deinit(struct ts_image_symbols *symbols)
{
	ts_buffer_deinit(&symbols->entries);
	ts_buffer_deinit(&symbols->names);
}

void ts_image_symbols_add(struct ts_image_symbols *symbols, Elf64_Sym symbol, struct ts_text name)
{
	if (!symbols->entries.size) {
		ts_buffer_repeat(&symbols->entries, 0, sizeof(symbol));
		ts_buffer_char(&symbols->names, 0);
	}
	symbol.st_name = symbols->names.size;
	ts_buffer_append(&symbols->entries, &symbol, sizeof(symbol));
	ts_buffer_text(&symbols->names, name);
	ts_buffer_char(&symbols->names, 0);
}

struct ts_error *ts_elf_make_of_symbols(uint16_t type, const struct ts_image_symbols *symbols,
					const struct ts_image_section *code, struct ts_elf **ret)
{
	static const Elf64_Sym none;
	const struct ts_text empty = { (const char *)&none, sizeof(none) };
	const bool has_any = symbols->entries.size;
	const struct ts_image_section sections[] = {
		{ ".symtab",
		  { .sh_type = SHT_SYMTAB, .sh_link = 2, .sh_entsize = sizeof(none) },
		  has_any ? ts_buffer_view(&symbols->entries) : empty },
		{ ".strtab",
		  { .sh_type = SHT_STRTAB },
		  has_any ? ts_buffer_view(&symbols->names) : empty },
		code ? *code : (struct ts_image_section){ 0 },
	};
	if (symbols->entries.failed || symbols->names.failed)
		return &ts_enomem;
	if (symbols->names.size > UINT32_MAX)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the file holds more than 4 GiB of names; split it");
	return ts_elf_make(type, EM_NONE, sections, TS_ARRAY_SIZE(sections) - !code, ret);
}
