/* Compilers leave a symbol table for the linker, which is exact. Where it is absent or of an
 * unknown version, the module's own records give all names but those of top-level assembly. */
#include "daemon/indexer/bitcode/names.h"

#include <elf.h>

#include "common/bitcode.h"
#include "common/cursor.h"
#include "common/scan.h"
#include "daemon/indexer/bitcode/stream.h"

enum block_id {
	MODULE_BLOCK = 8,
	STRING_TABLE_BLOCK = 23,
	SYMBOL_TABLE_BLOCK = 25
};

enum record_code {
	VARIABLE_RECORD = 7,
	FUNCTION_RECORD = 8,
	ALIAS_RECORD = 14,
	IFUNC_RECORD = 18
};

/* Of those four records. */
enum operand {
	NAME_OFFSET = 0,
	NAME_SIZE = 1,
	DEFINITION = 4, /* Initializer + 1, "is a prototype", or the number of the aliased value. */
	LINKAGE = 5
};

/* Sets of LINKAGE values, one bit each. */
enum {
	LOCAL_LINKAGES = 1 << 3,
	WEAK_LINKAGES = 1 << 1 | 1 << 4 | 1 << 10 | 1 << 11 | 0xf << 16,
	/* Private, or defined elsewhere and here only to be inlined. */
	UNLISTED_LINKAGES = 1 << 9 | 1 << 12 | 1 << 13 | 1 << 14,
	LINKAGE_COUNT = 20,
};

enum {
	WRAPPER_EXTENT_OFFSET = 8,
	TABLE_VERSION = 3,
	TABLE_SYMBOLS_OFFSET = 28,
	TABLE_SYMBOL_UNREAD_BYTES = 12,
};

enum table_flag {
	FLAG_UNDEFINED = 1 << 3,
	FLAG_WEAK = 1 << 4,
	FLAG_GLOBAL = 1 << 10,
	FLAG_INTERNAL_TO_LLVM = 1 << 11,
	FLAG_CODE = 1 << 13,
};

TS_DEFINE_VECTOR(block_vector, struct ts_bitstream_block)
TS_DEFINE_VECTOR(record_vector, struct ts_bitstream_record)

struct bitcode_reader {
	struct ts_bitcode_symbol_vector *symbols;
	uint64_t name_budget; /* Names may overlap, which must not multiply the file's size. */
	/* A string table serves all that stands between it and the one before. */
	struct block_vector modules;
	struct ts_text table, strings;
};

static void reader_deinit(struct bitcode_reader *reader)
{
	block_vector_deinit(&reader->modules);
}

static struct ts_error *damaged(const char *part)
{
	return ts_error_format(TS_ERROR_BAD_BINARY,
			       "the bitcode is cut short or damaged in its %s; compile it again",
			       part);
}

static bool slice(struct ts_text whole, uint64_t offset, uint64_t size, struct ts_text *ret)
{
	if (offset > whole.size || size > whole.size - offset)
		return false;
	*ret = (struct ts_text){ ts_text_skip(whole, offset).data, size };
	return true;
}

static struct ts_error *add(struct bitcode_reader *reader, uint64_t offset, uint64_t size,
			    uint32_t flags)
{
	struct ts_bitcode_symbol symbol = { .is_code = flags & FLAG_CODE, .binding = STB_LOCAL };
	if (flags & (FLAG_UNDEFINED | FLAG_INTERNAL_TO_LLVM))
		return NULL;
	if (!slice(reader->strings, offset, size, &symbol.name) || size > reader->name_budget)
		return damaged("names");
	reader->name_budget -= size;
	/* In a module's records, this byte means "add no prefix". */
	ts_scan(&symbol.name, TS_TEXT("\1"));
	if (flags & (FLAG_WEAK | FLAG_GLOBAL))
		symbol.binding = flags & FLAG_WEAK ? STB_WEAK : STB_GLOBAL;
	return ts_bitcode_symbol_vector_append(reader->symbols, symbol) ? NULL : &ts_enomem;
}

static struct ts_error *read_table(struct bitcode_reader *reader, struct ts_cursor table)
{
	ts_cursor_seek(&table, TABLE_SYMBOLS_OFFSET);
	uint32_t start = ts_cursor_u32(&table), count = ts_cursor_u32(&table);
	ts_cursor_seek(&table, start);
	struct ts_error *err = NULL;
	for (uint32_t i = 0; i < count && !err && !table.failed; i++) {
		uint32_t offset = ts_cursor_u32(&table), size = ts_cursor_u32(&table);
		ts_cursor_take(&table, TABLE_SYMBOL_UNREAD_BYTES);
		err = add(reader, offset, size, ts_cursor_u32(&table));
	}
	return err || !table.failed ? err : damaged("symbol table");
}

static bool names_code(const struct record_vector *globals,
		       const struct ts_bitstream_record *global)
{
	enum {
		MAX_ALIAS_CHAIN = 64
	};
	for (int i = 0; i < MAX_ALIAS_CHAIN && global->code == ALIAS_RECORD &&
			global->operands[DEFINITION] < globals->size;
	     i++)
		global = &globals->data[global->operands[DEFINITION]];
	return global->code == FUNCTION_RECORD || global->code == IFUNC_RECORD;
}

/* The flags that a symbol table would give. */
static uint32_t flags_of(const struct bitcode_reader *reader, const struct record_vector *globals,
			 const struct ts_bitstream_record *global)
{
	const uint64_t *operands = global->operands;
	uint32_t linkage = operands[LINKAGE] < LINKAGE_COUNT ? 1U << operands[LINKAGE] : 0;
	struct ts_text name = { 0 };
	slice(reader->strings, operands[NAME_OFFSET], operands[NAME_SIZE], &name);
	if ((linkage & UNLISTED_LINKAGES) || ts_text_starts_with(name, TS_TEXT("llvm.")))
		return FLAG_INTERNAL_TO_LLVM;
	if ((global->code == FUNCTION_RECORD && operands[DEFINITION]) ||
	    (global->code == VARIABLE_RECORD && !operands[DEFINITION]))
		return FLAG_UNDEFINED;
	return (names_code(globals, global) ? FLAG_CODE : 0) |
	       (linkage & WEAK_LINKAGES ? FLAG_WEAK : 0) |
	       (linkage & LOCAL_LINKAGES ? 0 : FLAG_GLOBAL);
}

static struct ts_error *read_module(struct bitcode_reader *reader, struct ts_bitstream_block block)
{
	ts_cleanup(ts_bitstream_deinit) struct ts_bitstream stream = { .block = block };
	ts_cleanup(record_vector_deinit) struct record_vector globals = { 0 };
	for (struct ts_bitstream_record record; ts_bitstream_next_record(&stream, &record);) {
		if (record.code != VARIABLE_RECORD && record.code != FUNCTION_RECORD &&
		    record.code != ALIAS_RECORD && record.code != IFUNC_RECORD)
			continue;
		stream.failed |= record.operand_count <= LINKAGE;
		if (!record_vector_append(&globals, record))
			return &ts_enomem;
	}
	struct ts_error *err = stream.failed ? damaged("module") : NULL;
	for (size_t i = 0; i < globals.size && !err; i++) {
		const struct ts_bitstream_record *global = &globals.data[i];
		err = add(reader, global->operands[NAME_OFFSET], global->operands[NAME_SIZE],
			  flags_of(reader, &globals, global));
	}
	return err;
}

static struct ts_error *read_pending(struct bitcode_reader *reader)
{
	struct ts_cursor table = ts_cursor_of(reader->table);
	bool has_table = ts_cursor_u32(&table) == TABLE_VERSION;
	struct ts_error *err = has_table ? read_table(reader, table) : NULL;
	for (size_t i = 0; i < reader->modules.size && !has_table && !err; i++)
		err = read_module(reader, reader->modules.data[i]);
	reader->modules.size = 0;
	reader->table.size = 0;
	return err;
}

static struct ts_error *read_blob(struct ts_bitstream_block block, struct ts_text *ret)
{
	ts_cleanup(ts_bitstream_deinit) struct ts_bitstream stream = { .block = block };
	struct ts_bitstream_record record;
	if (!ts_bitstream_next_record(&stream, &record))
		return damaged("tables");
	*ret = record.blob;
	return NULL;
}

static struct ts_error *read_block(struct bitcode_reader *reader, struct ts_bitstream_block block)
{
	if (block.id == MODULE_BLOCK)
		return block_vector_append(&reader->modules, block) ? NULL : &ts_enomem;
	if (block.id == SYMBOL_TABLE_BLOCK)
		return read_blob(block, &reader->table);
	if (block.id != STRING_TABLE_BLOCK)
		return NULL;
	struct ts_error *err = read_blob(block, &reader->strings);
	return err ? err : read_pending(reader);
}

static bool unwrap(struct ts_text *file)
{
	if (ts_text_starts_with(*file, TS_BITCODE_WRAPPER_MAGIC)) {
		struct ts_cursor header = ts_cursor_of(*file);
		ts_cursor_seek(&header, WRAPPER_EXTENT_OFFSET);
		uint32_t offset = ts_cursor_u32(&header), size = ts_cursor_u32(&header);
		if (!slice(*file, offset, size, file))
			return false;
	}
	return ts_scan(file, TS_BITCODE_MAGIC);
}

static int compare_names(const void *left, const void *right)
{
	const struct ts_bitcode_symbol *a = left, *b = right;
	return ts_text_compare(a->name, b->name);
}

struct ts_error *ts_bitcode_read_names(struct ts_text file,
				       struct ts_bitcode_symbol_vector *symbols)
{
	if (!unwrap(&file))
		return damaged("header");
	ts_cleanup(reader_deinit) struct bitcode_reader reader = { symbols,
								   .name_budget = 2 * file.size };
	struct ts_bitstream stream = { .block = { .code_width = 2, .bytes = file } };
	for (struct ts_bitstream_block block; ts_bitstream_next_block(&stream, &block);) {
		struct ts_error *err = read_block(&reader, block);
		if (err)
			return err;
	}
	if (stream.failed)
		return damaged("blocks");
	if (!reader.strings.data || reader.modules.size)
		return ts_error_format(
			TS_ERROR_BAD_BINARY,
			"the bitcode has no string table, so it is cut short or older "
			"than LLVM 5; compile it again");
	ts_vector_sort(symbols, compare_names);
	return NULL;
}
