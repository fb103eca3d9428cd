#include "daemon/indexer/elf/go.h"

#define NONE UINT32_MAX

enum {
	HEADER_SIZE = 8, /* Before its words. */
	/* Of the words in the runtime's record of the module, since Go 1.16. */
	MODULE_HEADER = 0,
	MODULE_NAMES = 1,
	MODULE_END = 21,
	MODULE_TEXT = 22,
	/* Releases add words before this one, and keep the table's magic number. */
	MODULE_FIRST_FUNCTION_DATA = 38,
	MODULE_LAST_FUNCTION_DATA = 48,
	/* That many functions must bear out which word it is. */
	SAMPLE_SIZE = 32,
	/* Less than any C runtime's code, which a system's linker would put beside Go's. */
	MAX_TEXT_PADDING = 16,
	/* Where calls have a short reach, more is split into parts that a linker may move apart. */
	MAX_UNSPLIT_TEXT = 28 << 20,
};

/* Of the 32-bit fields that follow the start in a function's record. */
enum {
	FIELD_NAME = 0,
	FIELD_FILES = 4,
	FIELD_LINES = 5,
	FIELD_COLUMN_COUNT = 6,
	FIELD_UNIT = 7,
	FIELD_FIRST_LINE = 8,
};

struct ts_go_layout {
	uint32_t magic;
	/* The word of the header where the offsets of its parts begin; 0 if it has no parts. */
	uint8_t first_part;
	bool has_offsets; /* In place of pointers. */
	uint8_t field_count;
	uint8_t call_column, call_data; /* Among a function's further columns, and its data. */
	uint8_t call_size, call_name;	/* In bytes. The size is 0 if calls are not read. */
};

/* The first two have one magic number, but only the second comes with `.go.buildinfo`. */
static const struct ts_go_layout layouts[] = {
	{ 0xfffffffb, 0, false, 8, 1, 0, 0, 0 },   /* Since Go 1.2. */
	{ 0xfffffffb, 0, false, 8, 2, 4, 20, 12 }, /* 1.13 */
	{ 0xfffffffa, 2, false, 9, 2, 3, 20, 12 }, /* 1.16 */
	{ 0xfffffff0, 3, true, 9, 2, 3, 20, 12 },  /* 1.18 */
	{ 0xfffffff1, 3, true, 10, 2, 3, 16, 4 },  /* 1.20 */
};

void ts_go_table_deinit(struct ts_go_table *table)
{
	ts_dynamic_relocations_deinit(&table->relocations);
}

static struct ts_cursor tail_of(struct ts_cursor cursor, uint64_t offset)
{
	if (offset >= cursor.size)
		return (struct ts_cursor){ 0 };
	return (struct ts_cursor){ cursor.data + offset, cursor.size - offset,
				   .big_endian = cursor.big_endian };
}

/* The element with that @p number, or 0. */
static uint64_t element(struct ts_cursor array, uint64_t number, size_t size)
{
	ts_cursor_seek(&array, number * size);
	return ts_cursor_uint(&array, size);
}

/* In a file that can be moved, lld leaves a pointer to its relocation alone. */
static uint64_t pointer_at(const struct ts_go_table *table, uint64_t address, size_t number)
{
	const size_t word = table->elf->address_size;
	return ts_dynamic_pointer(&table->relocations, address + (number * word),
				  element(ts_elf_memory(table->elf, address), number, word));
}

static uint64_t address_of(const struct ts_go_table *table, struct ts_cursor part)
{
	return part.data ? table->address + (part.data - table->whole.data) + part.position : 0;
}

static size_t start_size(const struct ts_go_table *table)
{
	return table->layout->has_offsets ? sizeof(uint32_t) : table->elf->address_size;
}

static uint64_t read_start(const struct ts_go_table *table, struct ts_cursor *cursor)
{
	uint64_t place = address_of(table, *cursor);
	uint64_t stored = ts_cursor_uint(cursor, start_size(table));
	return table->layout->has_offsets ? table->text + stored
					  : ts_dynamic_pointer(&table->relocations, place, stored);
}

/* An entry is the start of a function, and the offset of its record. */
static struct ts_cursor entry_at(const struct ts_go_table *table, size_t number)
{
	return tail_of(table->entries, (uint64_t)number * 2 * start_size(table));
}

static uint64_t start_of(const struct ts_go_table *table, size_t number)
{
	struct ts_cursor entry = entry_at(table, number);
	return read_start(table, &entry);
}

/* Empty unless a string starts there. Before Go 1.16, strings lie among records. */
static struct ts_text string_at(const struct ts_go_table *table, struct ts_cursor strings,
				uint32_t offset)
{
	if (table->layout->first_part && offset && element(strings, offset - 1, 1))
		return (struct ts_text){ 0 };
	ts_cursor_seek(&strings, offset);
	return ts_cursor_string(&strings);
}

/* @p rest is behind the function's columns. Without a pointer, the result still lacks the table's
 * `function_data`. NONE if there is none. */
static uint64_t find_calls(const struct ts_go_table *table, struct ts_cursor rest)
{
	const struct ts_go_layout *layout = table->layout;
	if (layout->has_offsets)
		return element(tail_of(rest, rest.position), layout->call_data, sizeof(uint32_t));
	uint64_t address = address_of(table, rest);
	return pointer_at(table, address + (-address % table->elf->address_size),
			  layout->call_data);
}

bool ts_go_table_get(const struct ts_go_table *table, size_t number, struct ts_go_function *ret)
{
	const struct ts_go_layout *layout = table->layout;
	struct ts_cursor entry = entry_at(table, number);
	uint64_t start = read_start(table, &entry);
	struct ts_cursor record =
		tail_of(table->records, ts_cursor_uint(&entry, start_size(table)));
	uint64_t end = read_start(table, &entry);
	if (read_start(table, &record) != start || start >= end || end - start > UINT32_MAX)
		return false;
	uint32_t fields[FIELD_FIRST_LINE + 1] = { 0 };
	for (size_t i = 0; i + 1 < layout->field_count; i++)
		fields[i] = ts_cursor_u32(&record);
	ts_cursor_take(&record, sizeof(uint32_t) - 1);
	uint8_t data_count = ts_cursor_u8(&record);
	struct ts_cursor columns = tail_of(record, record.position);
	ts_cursor_take(&record, (uint64_t)fields[FIELD_COLUMN_COUNT] * sizeof(uint32_t));
	*ret = (struct ts_go_function){
		.name = string_at(table, table->names, fields[FIELD_NAME]),
		.start = start,
		.size = end - start,
		.first_line = fields[FIELD_FIRST_LINE],
		.columns = { fields[FIELD_FILES], fields[FIELD_LINES],
			     layout->call_column < fields[FIELD_COLUMN_COUNT]
				     ? element(columns, layout->call_column, sizeof(uint32_t))
				     : 0 },
		.unit = fields[FIELD_UNIT],
		.calls = NONE,
	};
	if (ret->columns[TS_GO_CALL] && layout->call_size && layout->call_data < data_count)
		ret->calls = find_calls(table, record);
	return ret->name.size && !record.failed;
}

struct ts_error *ts_go_read_column(const struct ts_go_table *table,
				   const struct ts_go_function *function, enum ts_go_column column,
				   struct ts_span_vector *ret)
{
	struct ts_cursor steps = tail_of(table->values, function->columns[column]);
	struct ts_span span = { .end = function->start, .item = NONE };
	ret->size = 0;
	while (function->columns[column]) {
		uint32_t zigzag = ts_cursor_uleb128(&steps);
		if (!zigzag && span.start && !steps.failed)
			break;
		uint64_t size = (uint64_t)(uint32_t)ts_cursor_uleb128(&steps) * table->quantum;
		if (steps.failed || size > function->start + function->size - span.end ||
		    steps.position / 16 > function->size)
			return ts_error_format(TS_ERROR_BAD_BINARY,
					       "Go's table of lines is damaged for %.*s, which has "
					       "only its name; build the file again",
					       TS_TEXT_EXCERPT(function->name));
		span.item += (zigzag >> 1) ^ -(zigzag & 1);
		span.start = span.end;
		span.end += size;
		if (size && span.item <= INT32_MAX && !ts_span_vector_append(ret, span))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_text ts_go_file(const struct ts_go_table *table, const struct ts_go_function *function,
			  uint32_t number)
{
	struct ts_cursor units = table->units;
	ts_cursor_seek(&units, ((uint64_t)function->unit + number) * sizeof(uint32_t));
	uint32_t offset = ts_cursor_u32(&units);
	return units.failed ? (struct ts_text){ 0 } : string_at(table, table->files, offset);
}

bool ts_go_call(const struct ts_go_table *table, const struct ts_go_function *function,
		uint32_t number, struct ts_go_call *ret)
{
	const struct ts_go_layout *layout = table->layout;
	if (function->calls == NONE || (layout->has_offsets && !table->function_data))
		return false;
	struct ts_cursor call = ts_elf_memory(table->elf, table->function_data + function->calls);
	ts_cursor_seek(&call, ((uint64_t)number * layout->call_size) + layout->call_name);
	ret->name = string_at(table, table->names, ts_cursor_u32(&call));
	uint32_t site = ts_cursor_u32(&call);
	ret->site = function->start + site;
	return !call.failed && ret->name.size && site < function->size;
}

/* Zeros would pass for calls of the first function, so those prove nothing. */
static bool has_sound_calls(const struct ts_go_table *table)
{
	size_t count = 0, proofs = 0;
	for (size_t i = 0; i < table->count && count < SAMPLE_SIZE; i++) {
		struct ts_go_function function;
		struct ts_go_call call;
		if (!ts_go_table_get(table, i, &function) || function.calls == NONE)
			continue;
		if (!ts_go_call(table, &function, 0, &call))
			return false;
		count++;
		proofs += call.name.data != (const char *)table->names.data;
	}
	return 2 * proofs > count;
}

static void find_function_data(struct ts_go_table *table, uint64_t module)
{
	for (size_t i = MODULE_FIRST_FUNCTION_DATA; module && i <= MODULE_LAST_FUNCTION_DATA; i++) {
		table->function_data = pointer_at(table, module, i);
		if (has_sound_calls(table))
			return;
	}
	table->function_data = 0;
}

static bool is_module(const struct ts_go_table *table, uint64_t address)
{
	return pointer_at(table, address, MODULE_HEADER) == table->address &&
	       pointer_at(table, address, MODULE_NAMES) == address_of(table, table->names);
}

/* The address of the runtime's record, which begins with a pointer to the table; or 0. */
static uint64_t find_module(const struct ts_go_table *table)
{
	const struct ts_elf *elf = table->elf;
	ts_vector_for_each (relocation, &table->relocations.sorted)
		if (relocation->addend == table->address && is_module(table, relocation->offset))
			return relocation->offset;
	ts_vector_for_each (section, &elf->sections) {
		struct ts_cursor words = ts_elf_cursor(elf, section);
		while ((section->header.sh_flags & SHF_WRITE) && ts_cursor_left(&words)) {
			uint64_t address = section->address + words.position;
			if (ts_cursor_uint(&words, elf->address_size) == table->address &&
			    is_module(table, address))
				return address;
		}
	}
	return 0;
}

/* Of its sections. llvm-strip ruins those of a program from an older Go. */
static bool lacks_names(const struct ts_elf *elf)
{
	return !ts_elf_section_named(elf, ".text");
}

/* Where Go's code starts, or 0. The file has @p claimed for that, unless it is 0. */
static uint64_t place_code(const struct ts_elf *elf, uint64_t claimed, uint64_t code_size)
{
	uint16_t machine = elf->header.e_machine;
	bool is_whole = code_size <= MAX_UNSPLIT_TEXT || machine == EM_X86_64 || machine == EM_386;
	const struct ts_elf_section *text = ts_elf_section_named(elf, ".text");
	if (!text)
		return is_whole ? claimed : 0;
	if (text->header.sh_size < code_size)
		return 0;
	uint64_t spare = text->header.sh_size - code_size;
	if (!claimed && spare <= MAX_TEXT_PADDING)
		return text->address;
	return (is_whole || spare <= MAX_TEXT_PADDING) && claimed - text->address <= spare ? claimed
											   : 0;
}

/* Since Go 1.26, only the record of the module says where the code starts. */
static bool find_text(struct ts_go_table *table, uint64_t module)
{
	uint64_t code_size = start_of(table, table->count);
	uint64_t claimed =
		pointer_at(table, table->address + HEADER_SIZE, table->layout->first_part - 1);
	if (!claimed && module &&
	    pointer_at(table, module, MODULE_END) - pointer_at(table, module, MODULE_TEXT) ==
		    code_size)
		claimed = pointer_at(table, module, MODULE_TEXT);
	return (table->text = place_code(table->elf, claimed, code_size));
}

static const struct ts_go_layout *read_header(struct ts_go_table *table)
{
	struct ts_cursor header = table->whole;
	uint32_t magic = ts_cursor_u32(&header);
	if (ts_cursor_u16(&header))
		return NULL;
	table->quantum = ts_cursor_u8(&header);
	if (!table->quantum || ts_cursor_u8(&header) != table->elf->address_size)
		return NULL;
	for (size_t i = ts_elf_section_named(table->elf, ".go.buildinfo") != NULL;
	     i < TS_ARRAY_SIZE(layouts); i++)
		if (layouts[i].magic == magic)
			return &layouts[i];
	return NULL;
}

static bool find_parts(struct ts_go_table *table)
{
	const size_t word = table->elf->address_size, first = table->layout->first_part;
	struct ts_cursor *parts[] = { &table->names, &table->units, &table->files, &table->values,
				      &table->records };
	struct ts_cursor words = tail_of(table->whole, HEADER_SIZE);
	for (size_t i = 0; i < TS_ARRAY_SIZE(parts); i++)
		*parts[i] = tail_of(table->whole, first ? element(words, first + i, word) : 0);
	table->entries = first ? table->records : tail_of(words, word);
	table->count = element(words, 0, word);
	/* One more start is the end of the last function. */
	if (table->count >= table->entries.size / (2 * start_size(table)))
		return false;
	if (!first) {
		struct ts_cursor after = tail_of(entry_at(table, table->count), word);
		table->units = tail_of(table->whole, ts_cursor_u32(&after));
	}
	return table->count;
}

/* Whether a table starts at @p offset in @p section. In a file without names, that of an
 * embedded program could be taken for it, but no record of a module points there. */
static bool read_table(struct ts_go_table *table, const struct ts_elf_section *section,
		       uint64_t offset)
{
	const struct ts_elf *elf = table->elf;
	table->whole = tail_of(ts_elf_cursor(elf, section), offset);
	table->address = section->address + offset;
	table->text = 0;
	if (!(table->layout = read_header(table)) || !find_parts(table))
		return false;
	uint64_t module = table->layout->first_part ? find_module(table) : 0;
	if ((lacks_names(elf) && !module) ||
	    (table->layout->has_offsets && !find_text(table, module)))
		return false;
	if (table->layout->has_offsets)
		find_function_data(table, module);
	table->start = start_of(table, 0);
	table->end = start_of(table, table->count);
	return true;
}

static bool search(struct ts_go_table *table, const struct ts_elf_section *section)
{
	bool is_loaded = section->data && (section->header.sh_flags & SHF_ALLOC);
	for (uint64_t offset = 0; is_loaded && offset < section->header.sh_size;
	     offset += table->elf->address_size)
		if (read_table(table, section, offset))
			return true;
	return false;
}

struct ts_error *ts_go_table_open(const struct ts_elf *elf, struct ts_go_table *ret)
{
	*ret = (struct ts_go_table){ .elf = elf };
	const struct ts_elf_section *own = ts_elf_section_named(elf, ".gopclntab");
	if (!own)
		own = ts_elf_section_named(elf, ".data.rel.ro.gopclntab");
	/* A system's linker merges the latter with its like, so the table must be searched for. A
	 * program that is embedded in this one lies elsewhere, since it needs no relocation. */
	const struct ts_elf_section *merged = ts_elf_section_named(elf, ".go.buildinfo")
						      ? ts_elf_section_named(elf, ".data.rel.ro")
						      : NULL;
	if ((!own && !merged && !lacks_names(elf)) || elf->header.e_type == ET_REL)
		return NULL;
	struct ts_error *err = ts_dynamic_relocations_init(&ret->relocations, elf);
	const bool is_nameless = lacks_names(elf);
	bool found = !err && (own ? read_table(ret, own, 0) : merged && search(ret, merged));
	ts_vector_for_each (section, &elf->sections)
		found = found || (!err && is_nameless && search(ret, section));
	if (!found)
		ret->count = 0;
	return err;
}
