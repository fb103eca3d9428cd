#include "daemon/indexer/bitcode/object.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>

#include "common/buffer.h"
#include "daemon/indexer/bitcode/names.h"

enum section {
	SYMBOLS = 1,
	STRINGS,
	SECTION_COUNT
};

/* The symbols follow, and then their names. */
struct head {
	Elf64_Ehdr file;
	Elf64_Shdr sections[SECTION_COUNT];
	Elf64_Sym no_symbol;
};

static struct head make_head(size_t symbol_count, size_t strings_size)
{
	const unsigned char order = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
	return (struct head){
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, order,
				       EV_CURRENT },
			  .e_type = ET_REL,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct head, sections),
			  .e_ehsize = sizeof(Elf64_Ehdr),
			  .e_shentsize = sizeof(Elf64_Shdr),
			  .e_shnum = SECTION_COUNT,
			  .e_shstrndx = STRINGS },
		.sections[SYMBOLS] = { .sh_type = SHT_SYMTAB,
				       .sh_offset = offsetof(struct head, no_symbol),
				       .sh_size = (symbol_count + 1) * sizeof(Elf64_Sym),
				       .sh_link = STRINGS,
				       .sh_entsize = sizeof(Elf64_Sym) },
		.sections[STRINGS] = { .sh_type = SHT_STRTAB,
				       .sh_offset = sizeof(struct head) +
						    symbol_count * sizeof(Elf64_Sym),
				       .sh_size = strings_size },
	};
}

static struct ts_error *convert(struct ts_text file, struct ts_elf **ret)
{
	ts_cleanup(ts_bitcode_symbol_vector_deinit) struct ts_bitcode_symbol_vector symbols = { 0 };
	struct ts_error *err = ts_bitcode_read_names(file, &symbols);
	if (err)
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer image = { 0 };
	ts_buffer_repeat(&image, 0, sizeof(struct head));
	uint64_t strings_size = 1;
	ts_vector_for_each (symbol, &symbols) {
		uint8_t type = symbol->is_code ? STT_FUNC : STT_OBJECT;
		Elf64_Sym entry = { .st_name = strings_size,
				    .st_info = ELF64_ST_INFO(symbol->binding, type),
				    .st_shndx = SHN_ABS };
		ts_buffer_append(&image, &entry, sizeof(entry));
		strings_size += symbol->name.size + 1;
	}
	if (strings_size > UINT32_MAX)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the bitcode holds more than 4 GiB of names; split it");
	ts_buffer_char(&image, 0);
	ts_vector_for_each (symbol, &symbols) {
		ts_buffer_text(&image, symbol->name);
		ts_buffer_char(&image, 0);
	}
	if (image.failed)
		return &ts_enomem;
	struct head head = make_head(symbols.size, strings_size);
	memcpy(image.data, &head, sizeof(head));
	if (!(err = ts_elf_adopt(ts_steal(image.data), image.size, ret)))
		(*ret)->is_bitcode = true;
	return err;
}

struct ts_error *ts_bitcode_open(int fd, struct ts_elf **ret)
{
	off_t size = lseek(fd, 0, SEEK_END); /* The sandbox refuses fstat(). */
	if (size < 0)
		return ts_error_errno(errno, "cannot read the bitcode");
	void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return ts_error_errno(errno, "cannot map the bitcode");
	struct ts_error *err = convert((struct ts_text){ data, size }, ret);
	munmap(data, size);
	return err;
}
