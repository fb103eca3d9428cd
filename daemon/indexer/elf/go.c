#include "daemon/indexer/elf/go.h"

#define MAGIC_OF_1_18 UINT32_C(0xfffffff0)
#define MAGIC_OF_1_20 UINT32_C(0xfffffff1)

enum {
	WORD_SIZE_AT = 7,
	ENTRY_SIZE = 8, /* The offset of a function's code, and that of its record. */
	/* Of the words in the table's header, and in the runtime's record of the module. */
	HEADER_COUNT = 0,
	HEADER_TEXT = 2,
	HEADER_NAMES = 3,
	HEADER_FUNCTIONS = 7,
	HEADER_WORDS = 8,
	MODULE_HEADER = 0,
	MODULE_END = 21,
	MODULE_TEXT = 22,
	MODULE_WORDS = 23,
	/* Less than any C runtime's code, which a system's linker would put beside Go's. */
	MAX_TEXT_PADDING = 16,
	/* Where calls have a short reach, more is split into parts that a linker may move apart. */
	MAX_UNSPLIT_TEXT = 28 << 20,
};

static bool read_words(struct ts_cursor cursor, size_t size, uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		words[i] = ts_cursor_uint(&cursor, size);
	return !cursor.failed;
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
static uint64_t text_of_module(const struct ts_elf *elf, size_t word_size, uint64_t header,
			       uint32_t code_size)
{
	uint64_t words[MODULE_WORDS];
	bool agrees = read_words(ts_elf_cursor(elf, ts_elf_section_named(elf, ".go.module")),
				 word_size, words, MODULE_WORDS) &&
		      words[MODULE_HEADER] == header &&
		      words[MODULE_END] - words[MODULE_TEXT] == code_size;
	return agrees ? words[MODULE_TEXT] : 0;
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

struct ts_go_table ts_go_table_open(const struct ts_elf *elf)
{
	const struct ts_go_table none = { 0 };
	const struct ts_elf_section *section = ts_elf_section_named(elf, ".gopclntab");
	if (!section && !(section = ts_elf_section_named(elf, ".data.rel.ro.gopclntab")))
		return none;
	struct ts_cursor cursor = ts_elf_cursor(elf, section);
	uint32_t magic = ts_cursor_u32(&cursor);
	ts_cursor_seek(&cursor, WORD_SIZE_AT);
	size_t word_size = ts_cursor_u8(&cursor);
	uint64_t header[HEADER_WORDS];
	if ((magic != MAGIC_OF_1_18 && magic != MAGIC_OF_1_20) || elf->header.e_type == ET_REL ||
	    (word_size != 4 && word_size != 8) ||
	    !read_words(cursor, word_size, header, HEADER_WORDS))
		return none;
	struct ts_go_table table = { .names = tail_of(cursor, header[HEADER_NAMES]),
				     .functions = tail_of(cursor, header[HEADER_FUNCTIONS]) };
	/* One more entry holds the end of the last function. */
	if (header[HEADER_COUNT] >= table.functions.size / ENTRY_SIZE)
		return none;
	table.count = header[HEADER_COUNT];
	uint32_t code_size = code_offset(table.functions, table.count);
	uint64_t claimed = header[HEADER_TEXT]
				   ? header[HEADER_TEXT]
				   : text_of_module(elf, word_size, section->address, code_size);
	table.text = place_code(elf, claimed, code_size);
	return table.text ? table : none;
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
