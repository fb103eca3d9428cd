#include "daemon/indexer/elf/go.h"

#define MAGIC_OF_1_18 UINT32_C(0xfffffff0)
#define MAGIC_OF_1_20 UINT32_C(0xfffffff1)

enum {
	ENTRY_SIZE = 8, /* The offset of a function's code, and that of its record. */
	/* Of the words in the table's header, and in the runtime's record of the module. */
	HEADER_COUNT = 0,
	HEADER_TEXT = 2,
	HEADER_NAMES = 3,
	HEADER_FUNCTIONS = 7,
	MODULE_HEADER = 0,
	MODULE_END = 21,
	MODULE_TEXT = 22,
	/* Less than any C runtime's code, which a system's linker would put beside Go's. */
	MAX_TEXT_PADDING = 16,
	/* Where calls have a short reach, more is split into parts that a linker may move apart. */
	MAX_UNSPLIT_TEXT = 28 << 20,
};

struct source {
	const struct ts_elf *elf;
	struct ts_dynamic_relocations relocations;
};

/* The word with that number in the record at the start of @p cursor, or 0. */
static uint64_t word_at(const struct ts_elf *elf, struct ts_cursor cursor, size_t number)
{
	ts_cursor_seek(&cursor, number * elf->address_size);
	return ts_cursor_uint(&cursor, elf->address_size);
}

/* The same for a pointer in the record at @p address. In a file that can be moved, lld leaves it to
 * the relocation alone. */
static uint64_t pointer_at(const struct source *source, struct ts_cursor cursor, uint64_t address,
			   size_t number)
{
	const struct ts_elf *elf = source->elf;
	return ts_dynamic_pointer(&source->relocations, address + number * elf->address_size,
				  word_at(elf, cursor, number));
}

static struct ts_cursor tail_of(struct ts_cursor cursor, uint64_t offset)
{
	if (offset >= cursor.size)
		return (struct ts_cursor){ 0 };
	return (struct ts_cursor){ cursor.data + offset, cursor.size - offset,
				   .big_endian = cursor.big_endian };
}

static uint32_t code_offset(struct ts_cursor functions, size_t number)
{
	ts_cursor_seek(&functions, (uint64_t)number * ENTRY_SIZE);
	return ts_cursor_u32(&functions);
}

/* Since Go 1.26, only the record of the module says where the code starts. 0 if it does not. */
static uint64_t text_of_module(const struct source *source, uint64_t header, uint32_t code_size)
{
	const struct ts_elf_section *section = ts_elf_section_named(source->elf, ".go.module");
	if (!section)
		return 0;
	struct ts_cursor module = ts_elf_cursor(source->elf, section);
	uint64_t text = pointer_at(source, module, section->address, MODULE_TEXT);
	bool agrees = pointer_at(source, module, section->address, MODULE_HEADER) == header &&
		      pointer_at(source, module, section->address, MODULE_END) - text == code_size;
	return agrees ? text : 0;
}

/* Where Go's code starts, or 0. The file has @p claimed for that, unless it is 0. */
static uint64_t place_code(const struct ts_elf *elf, uint64_t claimed, uint32_t code_size)
{
	const struct ts_elf_section *text = ts_elf_section_named(elf, ".text");
	if (!text || text->header.sh_size < code_size)
		return 0;
	uint64_t spare = text->header.sh_size - code_size;
	if (!claimed && spare <= MAX_TEXT_PADDING)
		return text->address;
	uint16_t machine = elf->header.e_machine;
	bool is_whole = code_size <= MAX_UNSPLIT_TEXT || spare <= MAX_TEXT_PADDING ||
			machine == EM_X86_64 || machine == EM_386;
	return is_whole && claimed - text->address <= spare ? claimed : 0;
}

/* The table that starts at @p offset in @p section, if one does. */
static struct ts_go_table read_table(const struct source *source,
				     const struct ts_elf_section *section, uint64_t offset)
{
	const struct ts_go_table none = { 0 };
	const struct ts_elf *elf = source->elf;
	struct ts_cursor start = tail_of(ts_elf_cursor(elf, section), offset), cursor = start;
	uint32_t magic = ts_cursor_u32(&cursor);
	if ((magic != MAGIC_OF_1_18 && magic != MAGIC_OF_1_20) || ts_cursor_u16(&cursor))
		return none;
	ts_cursor_u8(&cursor); /* The size of the shortest instruction. */
	if (ts_cursor_u8(&cursor) != elf->address_size)
		return none;
	struct ts_cursor header = tail_of(start, cursor.position);
	struct ts_go_table table = {
		.names = tail_of(start, word_at(elf, header, HEADER_NAMES)),
		.functions = tail_of(start, word_at(elf, header, HEADER_FUNCTIONS)),
		.count = word_at(elf, header, HEADER_COUNT),
	};
	/* One more entry holds the end of the last function. */
	if (table.count >= table.functions.size / ENTRY_SIZE)
		return none;
	uint32_t code_size = code_offset(table.functions, table.count);
	uint64_t address = section->address + offset;
	uint64_t claimed = pointer_at(source, header, address + cursor.position, HEADER_TEXT);
	table.text = place_code(elf, claimed ? claimed : text_of_module(source, address, code_size),
				code_size);
	return table.text ? table : none;
}

struct ts_error *ts_go_table_open(const struct ts_elf *elf, struct ts_go_table *ret)
{
	*ret = (struct ts_go_table){ 0 };
	const struct ts_elf_section *section = ts_elf_section_named(elf, ".gopclntab");
	if (!section)
		section = ts_elf_section_named(elf, ".data.rel.ro.gopclntab");
	/* A system's linker merges the latter with its like, so the table must be searched for. A
	 * program that is embedded in this one lies elsewhere, since it needs no relocation. */
	bool is_merged = !section && ts_elf_section_named(elf, ".go.buildinfo");
	if (is_merged)
		section = ts_elf_section_named(elf, ".data.rel.ro");
	if (!section || elf->header.e_type == ET_REL)
		return NULL;
	struct source source = { .elf = elf };
	struct ts_error *err = ts_dynamic_relocations_init(&source.relocations, elf);
	uint64_t end = is_merged ? section->header.sh_size : 1;
	for (uint64_t offset = 0; !err && !ret->count && offset < end; offset += elf->address_size)
		*ret = read_table(&source, section, offset);
	ts_dynamic_relocations_deinit(&source.relocations);
	return err;
}

struct ts_elf_symbol ts_go_table_get(const struct ts_go_table *table, size_t number)
{
	struct ts_cursor functions = table->functions, names = table->names;
	ts_cursor_seek(&functions, (uint64_t)number * ENTRY_SIZE);
	uint32_t start = ts_cursor_u32(&functions), record = ts_cursor_u32(&functions);
	uint32_t end = ts_cursor_u32(&functions);
	ts_cursor_seek(&functions, record);
	bool agrees = ts_cursor_u32(&functions) == start;
	ts_cursor_seek(&names, ts_cursor_u32(&functions));
	struct ts_text name = ts_cursor_string(&names);
	return (struct ts_elf_symbol){
		.name = name,
		.value = table->text + start,
		.size = end - start,
		.address = table->text + start,
		.type = STT_FUNC,
		.defined = agrees && start < end && !functions.failed && !names.failed,
	};
}
