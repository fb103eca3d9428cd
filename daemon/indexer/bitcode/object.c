#include "daemon/indexer/bitcode/object.h"

#include <errno.h>
#include <sys/mman.h>

#include "daemon/indexer/bitcode/names.h"
#include "daemon/indexer/elf/image.h"

static struct ts_error *convert(struct ts_text file, struct ts_elf **ret)
{
	ts_cleanup(ts_bitcode_symbol_vector_deinit) struct ts_bitcode_symbol_vector symbols = { 0 };
	struct ts_error *err = ts_bitcode_read_names(file, &symbols);
	if (err)
		return err;
	ts_cleanup(ts_image_symbols_deinit) struct ts_image_symbols table = { 0 };
	ts_vector_for_each (symbol, &symbols) {
		uint8_t type = symbol->is_code ? STT_FUNC : STT_OBJECT;
		Elf64_Sym entry = { .st_info = ELF64_ST_INFO(symbol->binding, type),
				    .st_shndx = SHN_ABS };
		ts_image_symbols_add(&table, entry, symbol->name);
	}
	if (!(err = ts_elf_make_of_symbols(ET_REL, &table, NULL, ret)))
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
